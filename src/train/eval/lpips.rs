//! LPIPS on VGG-16 (Zhang, Isola, Efros, Shechtman and Wang 2018, The Unreasonable Effectiveness
//! of Deep Features as a Perceptual Metric), version 0.1.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use burn::tensor::activation::relu;
use burn::tensor::module::conv2d;
use burn::tensor::ops::ConvOptions;
use burn::tensor::{Tensor, TensorData};
use image::RgbImage;
use safetensors::SafeTensors;

use crate::core::Reporter;
use crate::core::io::download::Pinned;
use crate::gpu::Gpu;

/// torchvision's ImageNet weights, BSD-3-Clause.
const VGG: Pinned = Pinned {
    name: "vgg16.tv_in1k.safetensors",
    url: "https://huggingface.co/timm/vgg16.tv_in1k/resolve/main/model.safetensors",
    bytes: 553_432_986,
    sha256: "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
};
/// The authors' linear heads, BSD-2-Clause: a float for each channel of each stage.
const HEADS: &[u8] = include_bytes!("../../../assets/lpips/heads.f32");
/// For each stage: its convolutions' numbers, and its channels.
const STAGES: [(&[usize], usize); 5] = [
    (&[0, 2], 64),
    (&[5, 7], 128),
    (&[10, 12, 14], 256),
    (&[17, 19, 21], 512),
    (&[24, 26, 28], 512),
];
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];
/// The last stage's cells are this many pixels wide, and see less than `HALO` beyond themselves.
const CELL: u32 = 16;
const HALO: u32 = 6 * CELL;

struct Stage {
    convolutions: Vec<(Tensor<4>, Tensor<1>)>,
    head: Tensor<4>,
}

pub struct Lpips {
    gpu: Gpu,
    stages: Vec<Stage>,
    /// Larger pictures are taken in overlapping tiles, with the same result.
    tile: u32,
}

impl Lpips {
    /// `local` is a copy of VGG's weights.
    pub fn load(gpu: &Gpu, local: Option<&Path>, reporter: &Reporter) -> Result<Self> {
        let vgg = local.map_or_else(|| VGG.get(reporter), |path| VGG.read(path))?;

        let (vgg, device) = (SafeTensors::deserialize(&vgg)?, gpu.device().inner());
        let data = |bytes: &[u8], shape: &[usize]| {
            TensorData::new(bytemuck::pod_collect_to_vec::<_, f32>(bytes), shape.to_vec())
        };
        let named = |name: String| vgg.tensor(&name).map(|it| data(it.data(), it.shape()));
        let convolution = |number: &usize| {
            let [weight, bias] =
                ["weight", "bias"].map(|part| named(format!("features.{number}.{part}")));
            Ok((Tensor::from_data(weight?, &device), Tensor::from_data(bias?, &device)))
        };
        let mut heads = HEADS;
        let stage = |(numbers, channels): (&[usize], usize)| {
            let head = Tensor::from_data(
                data(
                    heads.split_off(..4 * channels).expect("each stage has one"),
                    &[1, channels, 1, 1],
                ),
                &device,
            );
            Ok(Stage {
                convolutions: numbers.iter().map(convolution).collect::<Result<_>>()?,
                head,
            })
        };
        // A convolution may unfold nine copies of 64 channels for each of two pictures.
        let words = gpu.max_words().min(gpu.bytes_free().min(1 << 33) as usize / 12);
        let tile = ((words / (2 * 9 * 64)).isqrt() as u32).saturating_sub(2 * HALO).max(4 * CELL)
            / CELL
            * CELL;
        Ok(Self {
            gpu: gpu.clone(),
            stages: STAGES.into_iter().map(stage).collect::<Result<_>>()?,
            tile,
        })
    }

    pub fn distance(&self, pictures: [&RgbImage; 2]) -> Result<f64> {
        let (width, height) = pictures[0].dimensions();
        ensure!(width.min(height) >= CELL, "LPIPS needs pictures of {CELL} pixels a side or more");
        let starts = |side: u32| (0..side).step_by(self.tile as usize);
        let tiles = starts(height).flat_map(|y| starts(width).map(move |x| [x, y]));
        tiles.map(|first| self.share_of(pictures, first)).sum()
    }

    /// What the tile that starts at this pixel adds to the distance.
    fn share_of(&self, pictures: [&RgbImage; 2], first: [u32; 2]) -> Result<f64> {
        let size = glam::UVec2::from(pictures[0].dimensions());
        let (first, last) =
            (glam::UVec2::from(first), (glam::UVec2::from(first) + self.tile).min(size));
        let (low, high) = (first.saturating_sub(glam::UVec2::splat(HALO)), (last + HALO).min(size));
        let mut input = Vec::new();
        for (picture, channel) in
            pictures.into_iter().flat_map(|it| [0, 1, 2].map(|channel| (it, channel)))
        {
            let level = |x, y| {
                (f32::from(picture[(x, y)][channel]) / 255.0 - MEAN[channel]) / DEVIATION[channel]
            };
            input.extend((low.y..high.y).flat_map(|y| (low.x..high.x).map(move |x| level(x, y))));
        }
        let span = (high - low).as_usizevec2();
        let mut features = Tensor::<4>::from_data(
            TensorData::new(input, [2, 3, span.y, span.x]),
            &self.gpu.device().inner(),
        );
        let mut total = 0.0;
        for (level, stage) in (0u32..).zip(&self.stages) {
            if level > 0 {
                features = halved(features);
            }
            for (weight, bias) in stage.convolutions.clone() {
                features = relu(conv2d(
                    features,
                    weight,
                    Some(bias),
                    ConvOptions::new([1; 2], [1; 2], [1; 2], 1),
                ));
            }
            let (start, cells) =
                (((first - low) >> level).as_usizevec2(), ((last - first) >> level).as_usizevec2());
            if cells.min_element() > 0 {
                let own = features.clone().narrow(2, start.y, cells.y).narrow(3, start.x, cells.x);
                let unit = own.clone() / (own.square().sum_dim(1).sqrt() + 1e-10);
                let difference = (unit.clone().narrow(0, 0, 1) - unit.narrow(0, 1, 1)).square()
                    * stage.head.clone();
                let sum: Vec<f32> = difference
                    .sum()
                    .try_into_data()?
                    .try_to_vec()
                    .map_err(|error| anyhow!("{error:?}"))?;
                total += f64::from(sum[0]) / f64::from((size >> level).element_product());
            }
        }
        Ok(total)
    }
}

/// The greatest of each 2×2 cells.
fn halved(features: Tensor<4>) -> Tensor<4> {
    let [pictures, channels, height, width] = features.dims();
    let (height, width) = (height / 2, width / 2);
    let whole = features.narrow(2, 0, 2 * height).narrow(3, 0, 2 * width);
    whole
        .reshape([pictures * channels, height, 2, width, 2])
        .max_dim(4)
        .max_dim(2)
        .reshape([pictures, channels, height, width])
}

#[test]
fn it_equals_the_authors_package_whole_and_in_tiles() {
    let mut lpips = Lpips::load(&Gpu::for_tests(), None, &Reporter::default()).unwrap();
    let [a, b] = [0, 1].map(|seed| {
        RgbImage::from_fn(131, 19, |x, y| {
            image::Rgb(
                [x * y + 40 * seed, 3 * x + y * y * seed, x * x / 9 + 7 * y].map(|it| it as u8),
            )
        })
    });
    let whole = lpips.distance([&a, &b]).unwrap();
    assert!((whole - 0.327_933).abs() < 1e-4, "{whole}");
    lpips.tile = 7 * CELL;
    assert!((lpips.distance([&a, &b]).unwrap() - whole).abs() < 1e-5);
}
