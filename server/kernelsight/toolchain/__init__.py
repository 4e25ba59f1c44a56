"""Finding tools and the GPU, and the one supervised way to run a child process."""
