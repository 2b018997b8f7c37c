"""Data sets for GFlowNets. `NOTICE` in this directory has their sources and licences."""
