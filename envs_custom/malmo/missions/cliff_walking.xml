<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Walk round the lava to the gold. The best way, along its edge, takes 13 moves and returns 87.</Summary>
  </About>
  <ServerSection>
    <ServerInitialConditions>
      <Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*1,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid type="stonebrick" x1="-1" y1="3" z1="-1" x2="12" y2="5" z2="4"/>
        <DrawCuboid type="air" x1="0" y1="4" z1="0" x2="11" y2="5" z2="3"/>
        <DrawCuboid type="sandstone" x1="0" y1="3" z1="0" x2="11" y2="3" z2="3"/>
        <DrawLine type="lava" x1="1" y1="3" z1="3" x2="10" y2="3" z2="3"/>
        <DrawBlock type="gold_block" x="11" y="3" z="3"/>
      </DrawingDecorator>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Learner</Name>
    <AgentStart>
      <Placement x="0.5" y="4" z="3.5" yaw="270" pitch="25"/>
    </AgentStart>
    <AgentHandlers>
      <ObservationFromFullStats/>
      <ObservationFromGrid>
        <Grid name="floor"><min x="-1" y="-1" z="-1"/><max x="1" y="-1" z="1"/></Grid>
      </ObservationFromGrid>
      <VideoProducer want_depth="false"><Width>320</Width><Height>240</Height></VideoProducer>
      <RewardForTouchingBlockType>
        <Block type="gold_block" reward="100" behaviour="onceOnly"/>
        <Block type="lava" reward="-100" behaviour="onceOnly"/>
      </RewardForTouchingBlockType>
      <RewardForSendingCommand reward="-1"/>
      <DiscreteMovementCommands/>
      <AgentQuitFromTouchingBlockType>
        <Block type="gold_block" description="goal"/>
        <Block type="lava" description="lava"/>
      </AgentQuitFromTouchingBlockType>
      <AgentQuitFromReachingCommandQuota total="100" description="out_of_moves"/>
    </AgentHandlers>
  </AgentSection>
</Mission>
