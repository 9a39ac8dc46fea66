mod kernels;
mod memory;
mod settings;
