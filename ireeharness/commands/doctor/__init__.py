"""`doctor`: which lanes run here, and which detectors really find their fault."""
