//! meta.json, as versions 2 and 3 have it.

use glam::Vec3;
use serde::{Deserialize, Serialize};

pub const META: &str = "meta.json";
pub const ANTIALIASED: &str = "antialiased";
pub const CENTRES_A_ROW: usize = 64;

pub type Pixels = Vec<[u8; 4]>;

#[derive(Serialize, Deserialize)]
pub struct Meta {
    pub version: u32,
    pub count: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Our addition: a `FrameMark`.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub gausplat: serde_json::Value,
    pub means: Means,
    pub scales: Coded,
    pub quats: Files,
    pub sh0: Coded,
    #[serde(rename = "shN", default, skip_serializing_if = "Option::is_none")]
    pub higher: Option<Higher>,
}

#[derive(Serialize, Deserialize)]
pub struct Means {
    pub mins: Vec3,
    pub maxs: Vec3,
    pub files: [String; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Files {
    pub files: [String; 1],
}

#[derive(Serialize, Deserialize)]
pub struct Coded {
    /// Some writers leave unused entries null.
    pub codebook: Vec<Option<f32>>,
    pub files: [String; 1],
}

#[derive(Serialize, Deserialize)]
pub struct Higher {
    #[serde(default)]
    pub count: usize,
    pub bands: usize,
    pub codebook: Vec<Option<f32>>,
    /// The centres, and the labels.
    pub files: [String; 2],
}
