//! The .splat format: 32 bytes a splat, no header and no view-dependent colour.

use std::io::{Read, Write};

use anyhow::{Result, ensure};

use crate::splats::format::{FORMATS, Fit, Format, Reach};
use crate::splats::model::{Splat, Splats};
use crate::splats::quantise::{to_byte, unit};

const ROW: usize = 32;

#[linkme::distributed_slice(FORMATS)]
static DOT_SPLAT: Format = Format {
    suffix: ".splat",
    read,
    write: |splats, _, out| write(splats, out),
    keeps_origin: false,
    farthest: None,
    fit: Some(fit),
};

fn fit(splats: &Splats, reach: &Reach) -> Result<Fit> {
    ensure!(reach.largest_log_scale.exp().is_finite(), "a splat is too large for a float");
    let losses = [
        (splats.sh_degree > 0, ".splat keeps no view-dependent colour"),
        (splats.antialiased, ".splat cannot say that a model is antialiased"),
    ];
    let warnings = losses.iter().filter(|it| it.0).map(|it| it.1.into()).collect();
    Ok(Fit { warnings, ..Fit::of_floats(reach) })
}

fn read(mut file: impl Read) -> Result<Splats> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let (rows, rest) = bytes.as_chunks::<ROW>();
    ensure!(
        rest.is_empty(),
        "its size is no multiple of {ROW} bytes: it is cut short, or not a .splat file"
    );
    let splat = |row: &[u8; ROW]| {
        let words = row.as_chunks::<4>().0;
        let floats = |first: usize| [0, 1, 2].map(|index| f32::from_le_bytes(words[first + index]));
        let [colour @ .., alpha] = words[6].map(|byte| f32::from(byte) / 255.0);
        let rotation = words[7].map(|byte| f32::from(byte) / 128.0 - 1.0);
        let log_scale =
            floats(3).map(|scale| if scale == 0.0 { f32::MIN_POSITIVE } else { scale }.ln());
        Splat::new(floats(0), log_scale, rotation, colour, alpha)
    };
    Ok(Splats { rows: rows.iter().map(splat).collect(), ..Splats::default() })
}

fn write(splats: &Splats, out: &mut impl Write) -> Result<()> {
    for splat in &splats.rows {
        let floats =
            [splat.position, splat.log_scale.map(f32::exp)].map(|it| it.map(f32::to_le_bytes));
        let [red, green, blue] = splat.base_colour();
        out.write_all(floats.as_flattened().as_flattened())?;
        out.write_all(&[red, green, blue, splat.alpha()].map(to_byte))?;
        out.write_all(&unit(splat.rotation).map(|part| (128.0 * part + 128.5) as u8))?;
    }
    Ok(())
}
