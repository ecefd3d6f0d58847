"""TV-L1 optical flow (Zach, Pock and Bischof 2007): one solver, compiled for CPUs and for CUDA."""
