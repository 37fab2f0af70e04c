"""What is particular to excitation-emission matrices: corrections, scatter and OpenFluor."""
