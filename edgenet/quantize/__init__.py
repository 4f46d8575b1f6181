"""INT8 calibration: from a float graph and images to a Q/DQ graph for each target."""
