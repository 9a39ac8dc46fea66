mod kernels;
mod runs;
mod settings;
