//! Renders a file of splats from a camera of one's own.
//!
//! `cargo run --release --example render -- splats.ply picture.png`

use anyhow::{Result, bail};
use gausplat::{Camera, Gpu, Renderer, Splats};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [input, output] = &arguments[..] else { bail!("usage: SPLATS PICTURE") };

    let splats = Splats::load(input)?;
    let mut renderer = Renderer::new(&Gpu::open(None)?, &splats)?;
    let (position, target, up) = ([3.0, -2.0, 2.0], [0.0; 3], [0.0, 0.0, 1.0]);
    let camera = Camera::looking_at(position, target, up, [640, 480], 50f64.to_radians());
    renderer.render(&camera)?.save(output)?;
    println!("Drew {} splats", splats.len());
    Ok(())
}
