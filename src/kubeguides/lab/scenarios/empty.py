"""No nodes and no objects: a place for your own."""

from kubeguides.lab.scenario import Scenario

SCENARIO = Scenario()
