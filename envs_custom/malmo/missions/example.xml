<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Steer round the pond to the gold pillar, within 20 seconds.</Summary>
  </About>
  <ServerSection>
    <ServerInitialConditions>
      <Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*1,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid type="water" x1="-2" y1="3" z1="4" x2="2" y2="3" z2="7"/>
        <DrawCuboid type="gold_block" x1="0" y1="4" z1="12" x2="0" y2="6" z2="12"/>
        <DrawSphere type="leaves" x="6" y="8" z="11" radius="2"/>
        <DrawLine type="log" x1="6" y1="4" z1="11" x2="6" y2="7" z2="11"/>
      </DrawingDecorator>
      <ServerQuitFromTimeUp timeLimitMs="20000" description="late"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Learner</Name>
    <AgentStart>
      <Placement x="0.5" y="4" z="0.5" pitch="10"/>
    </AgentStart>
    <AgentHandlers>
      <ObservationFromFullStats/>
      <VideoProducer want_depth="false"><Width>320</Width><Height>240</Height></VideoProducer>
      <RewardForMissionEnd>
        <Reward description="there" reward="100"/>
        <Reward description="wet" reward="-20"/>
      </RewardForMissionEnd>
      <ContinuousMovementCommands/>
      <AgentQuitFromReachingPosition>
        <Marker x="0.5" y="4" z="12.5" tolerance="2" description="there"/>
      </AgentQuitFromReachingPosition>
      <AgentQuitFromTouchingBlockType>
        <Block type="water" description="wet"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
