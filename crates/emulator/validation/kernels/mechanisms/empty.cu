// Does nothing, so that its time is that of the launch and of starting its blocks.

__global__ void empty() {}
