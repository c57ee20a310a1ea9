<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Cross a new maze in each episode, with a compass that points to the next turn.</Summary>
  </About>
  <ServerSection>
    <ServerInitialConditions>
      <Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*1,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid type="stonebrick" x1="-1" y1="3" z1="-1" x2="7" y2="6" z2="7"/>
      </DrawingDecorator>
      <MazeDecorator>
        <Seed>random</Seed>
        <AllowDiagonalMovement>false</AllowDiagonalMovement>
        <SizeAndPosition width="7" length="7" height="6" xOrigin="0" yOrigin="3" zOrigin="0"/>
        <StartBlock type="emerald_block" fixedToEdge="true"/>
        <EndBlock type="gold_block" fixedToEdge="true"/>
        <PathBlock type="sandstone"/>
        <FloorBlock type="stone"/>
        <GapBlock type="brick_block" height="3"/>
        <GapProbability>0.5</GapProbability>
        <AddNavigationObservations/>
      </MazeDecorator>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Learner</Name>
    <AgentStart>
      <Placement x="0.5" y="5" z="0.5" yaw="0" pitch="20"/>
    </AgentStart>
    <AgentHandlers>
      <ObservationFromGrid>
        <Grid name="walls"><min x="-2" y="0" z="-2"/><max x="2" y="0" z="2"/></Grid>
      </ObservationFromGrid>
      <VideoProducer want_depth="false"><Width>320</Width><Height>240</Height></VideoProducer>
      <RewardForTouchingBlockType>
        <Block type="gold_block" reward="100" behaviour="onceOnly"/>
      </RewardForTouchingBlockType>
      <RewardForSendingCommand reward="-1"/>
      <DiscreteMovementCommands/>
      <AgentQuitFromTouchingBlockType>
        <Block type="gold_block" description="goal"/>
      </AgentQuitFromTouchingBlockType>
      <AgentQuitFromReachingCommandQuota total="100" description="out_of_moves"/>
    </AgentHandlers>
  </AgentSection>
</Mission>
