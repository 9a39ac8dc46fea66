//! How a colour channel's 16 harmonics lie in its table.

use rayon::prelude::*;

use super::table::cell;
use crate::gpu::kernel::*;
use crate::splats::Splat;

/// Cells of four harmonics.
pub const COLOUR_COLUMNS: usize = 4;
/// Compact harmonics are 16-bit multiples of these: the first reaches ±16, and the others ±4.
const FIRST_STEP: f32 = 1.0 / 2048.0;
const STEP: f32 = 1.0 / 8192.0;
const MOST_STEPS: f32 = i16::MAX as f32;

pub type Channel = [f32; 16];

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    Full,
    /// Half the bytes. A word holds a harmonic of an even and of an odd column.
    Compact,
}

fn steps() -> Channel {
    std::array::from_fn(|term| if term == 0 { FIRST_STEP } else { STEP })
}

impl Precision {
    /// Compact if that would only round these harmonics.
    pub fn to_hold(splats: &[Splat]) -> Self {
        let channels = splats.par_iter().flat_map_iter(|it| &it.sh);
        let fits = |(value, step): (&f32, f32)| value.abs() <= MOST_STEPS * step;
        if channels.all(|it| it.iter().zip(steps()).all(fits)) { Self::Compact } else { Self::Full }
    }

    /// Compact if that would change none of these harmonics, as in a model that was trained so.
    pub fn to_keep(splats: &[Splat]) -> Self {
        let channels = splats.par_iter().flat_map_iter(|it| &it.sh);
        let is_kept = |channel: &Channel| {
            let cells = Self::Compact.encode(channel);
            Self::Compact.decode(|column| cells[column]) == *channel
        };
        if channels.all(is_kept) { Self::Compact } else { Self::Full }
    }

    pub fn is_compact(self) -> bool {
        self == Self::Compact
    }

    pub const fn columns(self) -> usize {
        match self {
            Self::Full => COLOUR_COLUMNS,
            Self::Compact => COLOUR_COLUMNS / 2,
        }
    }

    /// The first [`Self::columns`] cells are the channel's.
    pub fn encode(self, channel: &Channel) -> [[u32; 4]; COLOUR_COLUMNS] {
        if self == Self::Full {
            return bytemuck::cast(*channel);
        }
        let half = |term: usize| u32::from((channel[term] / steps()[term]).round() as i16 as u16);
        let word = |term: usize| if term < 16 { half(term) | half(term + 4) << 16 } else { 0 };
        std::array::from_fn(|column| std::array::from_fn(|lane| word(8 * column + lane)))
    }

    pub fn decode(self, cell: impl Fn(usize) -> [u32; 4]) -> Channel {
        if self == Self::Full {
            return bytemuck::cast([0, 1, 2, 3].map(cell));
        }
        let (cells, steps) = ([0, 1].map(cell), steps());
        std::array::from_fn(|term| {
            f32::from((cells[term / 8][term % 4] >> (term / 4 % 2 * 16)) as i16) * steps[term]
        })
    }
}

type IVec4 = Vector<i32, Const<4>>;

#[cube]
fn step_of(#[comptime] column: usize) -> Vec4 {
    vec4(comptime!(if column == 0 { FIRST_STEP } else { STEP }), STEP, STEP, STEP)
}

/// A channel as it is stored, which a kernel can fetch long before it has room to unpack it.
#[cube]
pub fn fetch_channel(table: &[UVec4], splat: usize, #[comptime] is_compact: bool) -> Array<UVec4> {
    let columns = comptime!(if is_compact { COLOUR_COLUMNS / 2 } else { COLOUR_COLUMNS });
    let mut cells = Array::<UVec4>::new(columns);
    #[unroll]
    for column in 0..columns {
        cells[column] = table[cell(splat, column, columns)];
    }
    cells
}

#[cube]
pub fn unpack_channel(cells: &Array<UVec4>, #[comptime] is_compact: bool) -> Array<Vec4> {
    let mut channel = Array::<Vec4>::new(COLOUR_COLUMNS);
    #[unroll]
    for column in 0..COLOUR_COLUMNS {
        if is_compact {
            let raised = cells[column / 2] << UVec4::new(comptime!(16 - column as u32 % 2 * 16));
            let steps = IVec4::reinterpret(raised & UVec4::new(0xffff_0000u32));
            channel[column] = Vec4::cast_from(steps) * step_of(column).times(1.0f32 / 65_536.0);
        } else {
            channel[column] = Vec4::reinterpret(cells[column]);
        }
    }
    channel
}

#[cube]
pub fn load_channel(table: &[UVec4], splat: usize, #[comptime] is_compact: bool) -> Array<Vec4> {
    unpack_channel(&fetch_channel(table, splat, is_compact), is_compact)
}

/// Late steps move a compact harmonic by less than its last bit, so it is rounded at random, by
/// `noise` from −½ to ½.
#[cube]
pub fn store_channel(
    table: &mut [UVec4],
    splat: usize,
    channel: &Array<Vec4>,
    noise: f32,
    #[comptime] is_compact: bool,
) {
    if is_compact {
        #[unroll]
        for pair in 0..COLOUR_COLUMNS / 2 {
            let low = rounded(channel[2 * pair], noise, comptime!(2 * pair));
            let high = rounded(channel[2 * pair + 1], noise, comptime!(2 * pair + 1));
            table[cell(splat, pair, COLOUR_COLUMNS / 2)] =
                low & UVec4::new(0xffffu32) | high << UVec4::new(16);
        }
    } else {
        #[unroll]
        for column in 0..COLOUR_COLUMNS {
            table[cell(splat, column, COLOUR_COLUMNS)] = UVec4::reinterpret(channel[column]);
        }
    }
}

#[cube]
fn rounded(values: Vec4, noise: f32, #[comptime] column: usize) -> UVec4 {
    // Adding 1.5·2²³ rounds to a whole number, and leaves that in the low bits.
    let steps = values / step_of(column) + Vec4::new(noise);
    UVec4::reinterpret(
        steps.clamp(Vec4::new(-MOST_STEPS), Vec4::new(MOST_STEPS)) + Vec4::new(12_582_912.0),
    )
}

/// A channel's value towards the direction of `basis`, before it is clamped at zero.
#[cube]
pub fn shade(channel: &Array<Vec4>, basis: &Array<Vec4>) -> f32 {
    let mut value = 0.5f32;
    #[unroll]
    for column in 0..COLOUR_COLUMNS {
        value += channel[column].dot(basis[column]);
    }
    value
}

#[test]
fn compact_harmonics_round_to_the_nearest_step_and_then_stay() {
    let mut random = crate::core::Random::new(&[1]);
    let through = |precision: Precision, channel: &Channel| {
        let cells = precision.encode(channel);
        precision.decode(|column| cells[column])
    };
    for _ in 0..200 {
        let channel = steps().map(|step| random.between(-32_767.0, 32_767.0) as f32 * step);
        let rounded = through(Precision::Compact, &channel);
        assert!((0..16).all(|term| (rounded[term] - channel[term]).abs() <= steps()[term] / 2.0));
        assert_eq!(through(Precision::Full, &channel), channel);
        assert_eq!(
            Precision::to_hold(&[Splat { sh: [channel; 3], ..Splat::default() }]),
            Precision::Compact
        );
        assert_eq!(
            Precision::to_keep(&[Splat { sh: [channel; 3], ..Splat::default() }]),
            Precision::Full
        );
        assert_eq!(
            Precision::to_keep(&[Splat { sh: [rounded; 3], ..Splat::default() }]),
            Precision::Compact
        );
    }
    for (term, value) in [(0, 16.1), (5, -4.1), (9, f32::NAN)] {
        let mut channel = [0.0; 16];
        channel[term] = value;
        assert_eq!(
            Precision::to_hold(&[Splat { sh: [channel; 3], ..Splat::default() }]),
            Precision::Full
        );
    }
}
