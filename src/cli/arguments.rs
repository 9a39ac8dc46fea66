//! Arguments that several commands take.

use std::net::{IpAddr, TcpListener};

use anyhow::Result;
use glam::{DVec3, UVec2, Vec3};

use super::interrupt::reporter;
use super::viewer;
use crate::core::io::numbers;
use crate::geometry::Camera;
use crate::gpu::Gpu;
use crate::train;

#[derive(clap::Args)]
pub struct DeviceArg {
    /// The adapter, by number or name from `gausplat devices` [default: the best]
    #[arg(long, value_name = "NAME", help_heading = "GPU")]
    device: Option<String>,
    /// The most GPU memory to use [default: 80% of the card's, or half the system's if shared]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, help_heading = "GPU")]
    memory: Option<u64>,
}

impl DeviceArg {
    pub fn name(&self) -> Option<&str> {
        self.device.as_deref()
    }

    pub fn memory(&self) -> Option<u64> {
        self.memory
    }

    pub fn or_memory(self, memory: Option<u64>) -> Self {
        Self { memory: self.memory.or(memory), ..self }
    }

    /// Runs `work` while the device opens, which takes a second. It gets a function that waits.
    pub fn open_during<T>(
        &self,
        work: impl FnOnce(Box<dyn FnOnce() -> Result<Gpu> + '_>) -> T,
    ) -> T {
        std::thread::scope(|scope| {
            let opening = scope.spawn(|| Gpu::open(self.device.as_deref()));
            work(Box::new(|| {
                let gpu =
                    opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                gpu.adapter().warning().inspect(|it| reporter().warn(it));
                self.memory.inspect(|&bytes| gpu.limit_memory(bytes));
                Ok(gpu)
            }))
        })
    }

    /// Opens the device and loads the inputs at the same time.
    pub fn open_with<T>(&self, load: impl FnOnce() -> Result<T>) -> Result<(T, Gpu)> {
        self.open_during(|gpu| Ok((load()?, gpu()?)))
    }
}

#[derive(clap::Args)]
pub struct OverwriteArg {
    /// Allow replacing an input, a run's files, or files that are in the way. Photos never are
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Viewer")]
pub struct Address {
    /// The address to listen on. Any but loopback shows the model to the whole network
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// [default: 8421, or any free one]
    #[arg(long)]
    port: Option<u16>,
}

impl Address {
    pub fn listen(&self) -> Result<TcpListener> {
        viewer::listen(self.host, self.port)
    }
}

pub fn parse_direction(text: &str) -> Result<DVec3, &'static str> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    match text.trim_start_matches(['+', '-']) {
        "x" | "X" => Some(sign * DVec3::X),
        "y" | "Y" => Some(sign * DVec3::Y),
        "z" | "Z" => Some(sign * DVec3::Z),
        _ => numbers(text).and_then(|it| DVec3::from(it).try_normalize()),
    }
    .ok_or("expected an axis such as z or -y, or a direction such as 0,-1,0.2")
}

pub fn parse_size(text: &str) -> Result<UVec2, String> {
    let sides = text
        .split_once(['x', 'X', '×'])
        .and_then(|(x, y)| Some(UVec2::new(x.parse().ok()?, y.parse().ok()?)));
    let fits = |size: &UVec2| size.min_element() > 0 && size.max_element() <= Camera::MAX_SIDE;
    sides
        .filter(fits)
        .ok_or(format!("expected a size such as 1920x1080, at most {} a side", Camera::MAX_SIDE))
}

pub fn parse_downscale(text: &str) -> Result<f64, &'static str> {
    let is_sound = |factor: &f64| factor.is_finite() && *factor >= 1.0;
    text.parse().ok().filter(is_sound).ok_or("expected 1 or more, such as 2 for half the size")
}

pub fn parse_positive(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|it: &f64| it.is_normal() && *it > 0.0)
        .ok_or("expected a number above zero")
}

pub fn parse_vector(text: &str) -> Result<DVec3, &'static str> {
    numbers(text)
        .map(DVec3::from)
        .filter(|it| it.is_finite())
        .ok_or("expected three numbers with commas between")
}

pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit.to_lowercase().as_str() {
        "" if number.trim() == "0" => Some(1.0),
        "k" | "kb" => Some(1e3),
        "m" | "mb" => Some(1e6),
        "g" | "gb" => Some(1e9),
        "mib" => Some(f64::from(1 << 20)),
        "gib" => Some(f64::from(1 << 30)),
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| number * unit);
    bytes
        .filter(|&bytes| bytes >= 0.0)
        .map(|bytes| bytes as u64)
        .ok_or("expected a size such as 800MB or 4GB".into())
}

pub fn parse_colour(text: &str) -> Result<Vec3, String> {
    match text.parse()? {
        train::Background::Random => Err("only training can have a random background".into()),
        colour => Ok(colour.fixed()),
    }
}
