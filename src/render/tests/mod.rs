mod pictures;
mod stages;
