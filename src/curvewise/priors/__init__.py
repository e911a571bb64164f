"""What is believed about the parameters before the data are seen."""
