<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Get down the hill alive.</Summary>
  </About>
  <ServerSection>
    <ServerInitialConditions>
      <Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*1,2;1;"/>
      <!-- The environment draws each episode's hill here, and works out the rewards. -->
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Learner</Name>
    <AgentStart>
      <Placement x="0.5" y="51" z="0.5" pitch="45"/>
    </AgentStart>
    <AgentHandlers>
      <ObservationFromFullStats/>
      <ObservationFromGrid>
        <Grid name="sight"><min x="-2" y="-9" z="-2"/><max x="2" y="1" z="2"/></Grid>
      </ObservationFromGrid>
      <DiscreteMovementCommands autoJump="true" autoFall="true"/>
      <AgentQuitFromReachingCommandQuota total="100" description="out_of_moves"/>
    </AgentHandlers>
  </AgentSection>
</Mission>
