//! The parts of a binary glTF that meshes, splats and cameras share.

use std::io::Write;

use anyhow::{Result, ensure};
use bytemuck::Pod;
use glam::{DQuat, DVec3};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

const MAGIC: [u8; 4] = *b"glTF";
const FLOAT: u32 = 5126;
const UNSIGNED_SHORT: u32 = 5123;
const UNSIGNED_INT: u32 = 5125;
const VERTICES: u32 = 34962;
const INDICES: u32 = 34963;

#[derive(Default)]
pub struct Glb {
    bytes: Vec<u8>,
    /// How many more bytes the caller writes after the file's own.
    promised: usize,
    views: Vec<Value>,
    accessors: Vec<Value>,
}

fn kind(width: usize) -> String {
    if width == 1 { "SCALAR".into() } else { format!("VEC{width}") }
}

impl Glb {
    /// Returns the accessor's number, as the others do.
    fn add<T: Pod>(&mut self, items: &[T], accessor: Value, target: Option<u32>) -> usize {
        let view = self.view(bytemuck::cast_slice(items), target);
        self.accessor(accessor, view, items.len())
    }

    fn accessor(&mut self, mut accessor: Value, view: usize, count: usize) -> usize {
        (accessor["bufferView"], accessor["count"]) = (view.into(), count.into());
        self.accessors.push(accessor);
        self.accessors.len() - 1
    }

    /// Returns the number of the buffer's view.
    pub fn view(&mut self, bytes: &[u8], target: Option<u32>) -> usize {
        assert_eq!(self.promised, 0, "promised attributes come last");
        let view = self.next_view(bytes.len(), target);
        self.bytes.extend_from_slice(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        view
    }

    fn next_view(&mut self, len: usize, target: Option<u32>) -> usize {
        let mut view = json!({"buffer": 0, "byteOffset": self.len(), "byteLength": len});
        if let Some(target) = target {
            view["target"] = target.into();
        }
        self.views.push(view);
        self.views.len() - 1
    }

    fn len(&self) -> usize {
        self.bytes.len() + self.promised
    }

    /// An attribute of `width` floats an item that is too large to hold. The caller writes the
    /// promised ones in order, after [`Self::write`].
    pub fn promise(&mut self, count: usize, width: usize) -> usize {
        let view = self.next_view(4 * width * count, Some(VERTICES));
        self.promised += 4 * width * count;
        self.accessor(json!({"componentType": FLOAT, "type": kind(width)}), view, count)
    }

    fn floats<const N: usize>(&mut self, items: &[[f32; N]], target: Option<u32>) -> usize
    where
        [f32; N]: Pod,
    {
        let end = |pick: fn(f32, f32) -> f32| -> Vec<_> {
            (0..N).map(|axis| items.iter().map(|it| it[axis]).reduce(pick)).collect()
        };
        let accessor = json!({"componentType": FLOAT, "type": kind(N), "min": end(f32::min), "max": end(f32::max)});
        self.add(items, accessor, target)
    }

    pub fn attribute<const N: usize>(&mut self, items: &[[f32; N]]) -> usize
    where
        [f32; N]: Pod,
    {
        self.floats(items, Some(VERTICES))
    }

    /// Times or values of an animation.
    pub fn keyframes<const N: usize>(&mut self, items: &[[f32; N]]) -> usize
    where
        [f32; N]: Pod,
    {
        self.floats(items, None)
    }

    /// From sRGB and alpha to the linear light that glTF wants.
    pub fn colours(&mut self, colours: impl IndexedParallelIterator<Item = [f32; 4]>) -> usize {
        let level = |it: f32| (it * 65_535.0 + 0.5) as u16;
        let linear =
            |it: f32| level(moxcms::TransferCharacteristics::Srgb.linearize(it.into()) as f32);
        let colours: Vec<_> =
            colours.map(|[r, g, b, a]| [linear(r), linear(g), linear(b), level(a)]).collect();
        let accessor =
            json!({"componentType": UNSIGNED_SHORT, "normalized": true, "type": kind(4)});
        self.add(&colours, accessor, Some(VERTICES))
    }

    pub fn indices(&mut self, indices: &[u32]) -> usize {
        self.add(indices, json!({"componentType": UNSIGNED_INT, "type": kind(1)}), Some(INDICES))
    }

    /// `document` has the nodes, which make one scene, and all that they refer to.
    fn complete(&self, mut document: Value) -> Value {
        let nodes: Vec<_> = (0..document["nodes"].as_array().map_or(0, Vec::len)).collect();
        document["asset"] = json!({"version": "2.0", "generator": "gausplat"});
        document["scene"] = 0.into();
        document["scenes"] = json!([{"nodes": nodes}]);
        if !self.bytes.is_empty() {
            document["buffers"] = json!([{"byteLength": self.len()}]);
            document["bufferViews"] = self.views.clone().into();
            document["accessors"] = self.accessors.clone().into();
        }
        document
    }

    /// As a .gltf, with the numbers inside it.
    pub fn write_text(self, document: Value, out: &mut impl Write) -> Result<()> {
        let mut document = self.complete(document);
        if !self.bytes.is_empty() {
            document["buffers"][0]["uri"] = data_uri(&self.bytes).into();
        }
        Ok(serde_json::to_writer(out, &document)?)
    }

    pub fn write(self, document: Value, out: &mut impl Write) -> Result<()> {
        let document = self.complete(document);
        let mut text = serde_json::to_vec(&document)?;
        text.resize(text.len().next_multiple_of(4), b' ');
        let mut chunks = vec![(*b"JSON", text.len(), text), (*b"BIN\0", self.len(), self.bytes)];
        chunks.retain(|it| it.1 > 0);
        let size = 12 + chunks.iter().map(|it| 8 + it.1).sum::<usize>();
        ensure!(u32::try_from(size).is_ok(), "a .glb holds 4 GB at most");
        out.write_all([MAGIC, 2u32.to_le_bytes(), (size as u32).to_le_bytes()].as_flattened())?;
        for (name, len, bytes) in chunks {
            out.write_all([(len as u32).to_le_bytes(), name].as_flattened())?;
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}

/// The quarter or half turn that takes the axis nearest to `up` to y, which is up in glTF.
pub fn upright(up: DVec3) -> DQuat {
    let axis = up.abs().max_position();
    match DVec3::AXES[axis] * up[axis].signum() {
        _ if up == DVec3::ZERO => DQuat::IDENTITY,
        DVec3::NEG_Y => DQuat::from_xyzw(0.0, 0.0, 1.0, 0.0),
        nearest => DQuat::from_rotation_arc(nearest, DVec3::Y),
    }
}

pub fn data_uri(bytes: &[u8]) -> String {
    format!(
        "data:application/octet-stream;base64,{}",
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
    )
}

/// The JSON and the binary chunk of a file.
pub fn chunks(file: &[u8]) -> Result<[&[u8]; 2]> {
    ensure!(file.starts_with(&MAGIC), "it is not a binary glTF");
    let (mut rest, mut chunks) = (file.get(12..).unwrap_or_default(), [&[][..]; 2]);
    for chunk in &mut chunks {
        let Some((&[a, b, c, d, ..], body)) = rest.split_first_chunk::<8>() else { break };
        let size = u32::from_le_bytes([a, b, c, d]) as usize;
        ensure!(size <= body.len(), super::files::TRUNCATED);
        (*chunk, rest) = body.split_at(size);
    }
    Ok(chunks)
}

/// Where a file's numbers lie.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accessors {
    #[serde(default)]
    accessors: Vec<Accessor>,
    #[serde(default)]
    buffer_views: Vec<View>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Accessor {
    buffer_view: Option<usize>,
    byte_offset: usize,
    component_type: u32,
    normalized: bool,
    count: usize,
    r#type: String,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct View {
    buffer: usize,
    byte_offset: usize,
    byte_length: usize,
    byte_stride: Option<usize>,
}

type Decode = fn(&[u8]) -> f32;

impl Accessors {
    /// `width` numbers an item, from the file's own binary chunk.
    pub fn read(&self, number: usize, width: usize, binary: &[u8]) -> Option<Vec<f32>> {
        let accessor = self.accessors.get(number).filter(|it| it.r#type == kind(width))?;
        let view = self.buffer_views.get(accessor.buffer_view?).filter(|it| it.buffer == 0)?;
        let bytes =
            binary.get(view.byte_offset..)?.get(..view.byte_length)?.get(accessor.byte_offset..)?;
        let (size, most, decode): (usize, f32, Decode) = match accessor.component_type {
            5120 => (1, 127.0, |it| (it[0] as i8).into()),
            5121 => (1, 255.0, |it| it[0].into()),
            5122 => (2, 32_767.0, |it| bytemuck::pod_read_unaligned::<i16>(it).into()),
            UNSIGNED_SHORT => (2, 65_535.0, |it| bytemuck::pod_read_unaligned::<u16>(it).into()),
            FLOAT => (4, 1.0, bytemuck::pod_read_unaligned),
            _ => return None,
        };
        let items =
            bytes.chunks(view.byte_stride.unwrap_or(0).max(size * width)).take(accessor.count);
        let numbers = items
            .filter_map(|it| it.get(..size * width))
            .flat_map(|it| it.chunks(size))
            .map(decode);
        let numbers: Vec<_> = numbers
            .map(|it| if accessor.normalized { (it / most).max(-1.0) } else { it })
            .collect();
        (numbers.len() / width == accessor.count).then_some(numbers)
    }
}
