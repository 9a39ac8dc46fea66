//! From HDR video to sRGB, by ITU-R BT.2100. Many builds of ffmpeg lack the filter for this.

use glam::{Mat3, Vec3};
use image::{ImageBuffer, Rgb, RgbImage};
use moxcms::TransferCharacteristics;

/// In candelas a square metre: diffuse white (ITU-R BT.2408), and the brightest that is kept apart.
const WHITE: f32 = 203.0;
const PEAK: f32 = 1000.0;
/// Light up to this share of white is left as it is.
const KNEE: f32 = 0.4;
/// From the primaries of BT.2020 to those of sRGB (ITU-R BT.2407), and its luminance.
const TO_SRGB: Mat3 = Mat3::from_cols_array(&[
    1.6605, -0.1246, -0.0182, -0.5876, 1.1329, -0.1006, -0.0728, -0.0083, 1.1187,
]);
const LUMINANCE: Vec3 = Vec3::new(0.2627, 0.678, 0.0593);
const STEPS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transfer {
    Pq,
    Hlg,
}

#[derive(Clone, Copy, Debug)]
pub struct Hdr {
    pub transfer: Transfer,
    /// Whether it has the primaries of BT.2020.
    pub is_wide: bool,
}

impl Transfer {
    /// For PQ the light on the display, in whites. For HLG that of the scene, up to 1.
    fn light(self, signal: f32) -> f32 {
        match self {
            Self::Pq => {
                let root = signal.powf(1.0 / 78.843_75);
                let share = (root - 0.835_937_5).max(0.0) / (18.851_562 - 18.6875 * root);
                share.powf(1.0 / 0.159_301_76) * 10_000.0 / WHITE
            }
            Self::Hlg if signal <= 0.5 => signal * signal / 3.0,
            Self::Hlg => (((signal - 0.559_910_7) / 0.178_832_77).exp() + 0.284_668_92) / 12.0,
        }
    }
}

/// Has slope 1 at the knee, and reaches 1 at the peak.
fn tone_mapped(light: f32) -> f32 {
    let [above, peak] = [light, PEAK / WHITE].map(|it| (it - KNEE) / (1.0 - KNEE));
    if above <= 0.0 {
        light
    } else {
        KNEE + (1.0 - KNEE) * above / (1.0 + above * (1.0 - 1.0 / peak))
    }
}

impl Hdr {
    pub fn to_srgb(self, frame: &ImageBuffer<Rgb<u16>, Vec<u16>>) -> RgbImage {
        let table = |of: &dyn Fn(f32) -> f32| {
            Vec::from_iter((0..STEPS).map(|it| of(it as f32 / (STEPS - 1) as f32)))
        };
        let lights = table(&|it| self.transfer.light(it));
        let levels = table(&|it| 255.0 * TransferCharacteristics::Srgb.gamma(it.into()) as f32);
        let look_up = |table: &[f32], at: f32| {
            table[(at.clamp(0.0, 1.0) * (STEPS - 1) as f32 + 0.5) as usize]
        };
        RgbImage::from_fn(frame.width(), frame.height(), |x, y| {
            let mut light =
                Vec3::from(frame[(x, y)].0.map(|it| look_up(&lights, f32::from(it) / 65_535.0)));
            if self.transfer == Transfer::Hlg {
                light *= PEAK / WHITE * light.dot(LUMINANCE).powf(0.2);
            }
            let light = if self.is_wide { TO_SRGB * light } else { light };
            // All channels are scaled alike, which keeps the hue.
            let brightest = light.max_element().max(1e-6);
            (light * (tone_mapped(brightest) / brightest))
                .to_array()
                .map(|it| (look_up(&levels, it) + 0.5) as u8)
                .into()
        })
    }
}

#[test]
fn grey_cards_and_peaks_come_out_at_their_levels() {
    // BT.2408 puts an 18% card at 26 candelas, which is 38% in either signal.
    for (transfer, peak) in [(Transfer::Pq, 0.752), (Transfer::Hlg, 1.0)] {
        let level = |signal: f32| {
            let frame = ImageBuffer::from_pixel(1, 1, Rgb([(signal * 65_535.0) as u16; 3]));
            Hdr { transfer, is_wide: true }.to_srgb(&frame)[(0, 0)].0
        };
        assert!(level(0.38).iter().all(|it| it.abs_diff(100) <= 1), "{:?}", level(0.38));
        assert_eq!([level(0.0), level(peak)], [[0; 3], [255; 3]]);
    }
}
