// Moves particles that are stored as an array of structs.

struct Particle {
  float x, y, z, vx, vy, vz, mass;
};

__global__ void aos_particles(Particle* particles, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  Particle& p = particles[i];
  p.x += 0.01f * p.vx;
  p.y += 0.01f * p.vy;
  p.z += 0.01f * p.vz;
}
