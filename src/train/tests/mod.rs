mod kernels;
mod memory;
mod settings;
mod stopping;
