//! PLY elements as tables of numbers, in any encoding, scalar type and property order.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result, bail, ensure};
use ply_rs_bw::parser::{Parser, Reader};
use ply_rs_bw::ply::{
    Addable, DefaultElement, ElementDef, Encoding, Header, PropertyDef, PropertyType, ScalarType,
};
use rayon::prelude::*;

use super::files::TRUNCATED;
use super::names::{excerpt, number};

const MAX_HEADER_BYTES: u64 = 1 << 20;
const CHUNK_BYTES: usize = 16 << 20;

pub struct Ply {
    header: Header,
    file: BufReader<File>,
    payload: std::ops::Range<u64>,
}

impl Ply {
    pub fn open(file: File) -> Result<Self> {
        let len = file.metadata()?.len();
        let mut file = BufReader::new(file);
        let mut bytes = Vec::new();
        let mut limited = (&mut file).take(MAX_HEADER_BYTES);
        loop {
            let line = bytes.len();
            let read = limited.read_until(b'\n', &mut bytes)?;
            ensure!(
                bytes[..bytes.len().min(8)].windows(3).any(|it| it == b"ply"),
                "it is not a PLY file"
            );
            ensure!(read > 0, "the PLY header has no end");
            if bytes[line..].trim_ascii() == b"end_header" {
                break;
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        let text = with_plain_names(text.trim_start_matches('\u{feff}'));
        let header =
            Parser::<DefaultElement>::new().read_header(&mut Reader::new(text.as_bytes()))?;
        Ok(Self { header, file, payload: bytes.len() as u64..len })
    }

    pub fn comments(&self) -> &[String] {
        &self.header.comments
    }

    pub fn scalar_type(&self, element: &str, property: &str) -> Option<ScalarType> {
        match &self.header.elements.get(element)?.properties.get(property)?.data_type {
            PropertyType::Scalar(scalar) => Some(scalar.clone()),
            PropertyType::List(..) => None,
        }
    }

    pub fn has(&self, element: &str, property: &str) -> bool {
        self.scalar_type(element, property).is_some()
    }

    /// The vertices' red, green and blue, if they have those, and the value of full brightness.
    pub fn colours(&self) -> Option<([&'static str; 3], f64)> {
        const NAMES: [[&str; 3]; 3] = [
            ["red", "green", "blue"],
            ["r", "g", "b"],
            ["diffuse_red", "diffuse_green", "diffuse_blue"],
        ];
        NAMES.into_iter().find_map(|names| match self.scalar_type("vertex", names[0])? {
            ScalarType::Float | ScalarType::Double => Some((names, 1.0)),
            ScalarType::UShort => Some((names, 65_535.0)),
            _ => Some((names, 255.0)),
        })
    }

    /// Whether it holds points or a mesh, and not splats.
    pub fn is_cloud(&self) -> bool {
        self.has("vertex", "x") && !self.has("vertex", "rot_0")
    }

    /// How many of the properties `prefix`0, `prefix`1 and so on there are.
    pub fn count_numbered(&self, element: &str, prefix: &str) -> usize {
        (0..).take_while(|index| self.has(element, &format!("{prefix}{index}"))).count()
    }

    /// Makes an item from each row of `element`, given the values of `properties` in that order.
    pub fn read<T: Send>(
        &mut self,
        element: &str,
        properties: &[impl AsRef<str>],
        make: impl Fn(&[f64]) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.file.seek(SeekFrom::Start(self.payload.start))?;
        let (file, encoding) = (&mut self.file, self.header.encoding);
        for definition in self.header.elements.values() {
            let left = self.payload.end.saturating_sub(file.stream_position()?);
            let rows = Rows::new(definition, encoding, left)?;
            if definition.name != element {
                rows.read(file, &[], |_| ())?;
                continue;
            }
            let column = |name: &str| {
                let index = definition.properties.get_index_of(name);
                index.with_context(|| format!("its {element} element has no property {name:?}"))
            };
            let columns: Result<Vec<_>> = properties.iter().map(|it| column(it.as_ref())).collect();
            return rows.read(file, &columns?, make);
        }
        bail!("it has no {element} element")
    }
}

/// A header in which `scalar_scale[0]` has become `scale_0`. CloudCompare adds that prefix, and
/// users name fields as they like.
fn with_plain_names(header: &str) -> String {
    let mut taken = HashSet::new();
    let line = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let (kind, name) = match words[..] {
            ["property", "list", _, _, _, ..] => words.split_at(4),
            ["property", _, _, ..] => words.split_at(2),
            _ => {
                if words.first() == Some(&"element") {
                    taken.clear();
                }
                return format!("{line}\n");
            }
        };
        let name = name.join("_").to_lowercase();
        let parts = name.strip_prefix("scalar_").unwrap_or(&name);
        let parts = parts.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut name = parts.collect::<Vec<_>>().join("_");
        if !name.starts_with(char::is_alphabetic) || taken.contains(&name) {
            name = format!("_{}", taken.len());
        }
        taken.insert(name.clone());
        format!("{} {name}\n", kind.join(" "))
    };
    header.lines().map(line).collect()
}

struct Rows {
    count: usize,
    types: Vec<PropertyType>,
    encoding: Encoding,
    /// Where each property starts and where the row ends, were there no lists.
    offsets: Vec<usize>,
}

impl Rows {
    fn new(definition: &ElementDef, encoding: Encoding, bytes_left: u64) -> Result<Self> {
        let types: Vec<_> = definition.properties.values().map(|it| it.data_type.clone()).collect();
        let mut offsets = vec![0];
        for PropertyType::Scalar(scalar) | PropertyType::List(scalar, _) in &types {
            let least = if encoding == Encoding::Ascii { 1 } else { width(scalar) };
            offsets.push(offsets[offsets.len() - 1] + least);
        }
        let count = if types.is_empty() { 0 } else { definition.count };
        let fits = (count as u64).saturating_mul(offsets[types.len()] as u64) <= bytes_left;
        ensure!(
            fits,
            "{TRUNCATED} for the {count} {} rows that its header declares",
            definition.name
        );
        Ok(Self { count, types, encoding, offsets })
    }

    fn read<T: Send>(
        &self,
        file: &mut impl BufRead,
        columns: &[usize],
        make: impl Fn(&[f64]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let scalars = self.types.iter().map(|kind| match kind {
            PropertyType::Scalar(scalar) => Some(scalar),
            PropertyType::List(..) => None,
        });
        let Some(scalars) =
            scalars.collect::<Option<Vec<_>>>().filter(|_| self.encoding != Encoding::Ascii)
        else {
            let item = |index| {
                let row = self.read_row(file).with_context(|| format!("row {}", index + 1))?;
                Ok(make(&columns.iter().map(|&column| row[column]).collect::<Vec<_>>()))
            };
            return (0..self.count).map(item).collect();
        };

        // Rows of one size are read in bulk and decoded in parallel.
        let stride = self.offsets[self.types.len()];
        let fields: Vec<_> = columns.iter().map(|&it| (self.offsets[it], scalars[it])).collect();
        let mut items = Vec::with_capacity(self.count);
        let mut chunk = Vec::new();
        while items.len() < self.count {
            chunk.resize((self.count - items.len()).min(CHUNK_BYTES.div_ceil(stride)) * stride, 0);
            file.read_exact(&mut chunk).context(TRUNCATED)?;
            let scratch = || vec![0.0; fields.len()];
            items.par_extend(chunk.par_chunks(stride).map_init(scratch, |values, row| {
                for (value, &(offset, scalar)) in values.iter_mut().zip(&fields) {
                    *value = self.decode(scalar, &row[offset..]);
                }
                make(values)
            }));
        }
        Ok(items)
    }

    /// One value a property; a list gives its length.
    fn read_row(&self, file: &mut impl BufRead) -> Result<Vec<f64>> {
        let mut line = String::new();
        while self.encoding == Encoding::Ascii && line.trim().is_empty() {
            ensure!(file.read_line(&mut line)? > 0, TRUNCATED);
        }
        let mut words = line.split_whitespace();
        let mut next = |scalar: &ScalarType| -> Result<f64> {
            if self.encoding == Encoding::Ascii {
                let word = words.next().context("it has too few values")?;
                return number(word)
                    .with_context(|| format!("{:?} is not a number", excerpt(word, 24)));
            }
            let mut bytes = [0; 8];
            file.read_exact(&mut bytes[..width(scalar)]).context(TRUNCATED)?;
            Ok(self.decode(scalar, &bytes))
        };
        let value = |kind: &PropertyType| match kind {
            PropertyType::Scalar(scalar) => next(scalar),
            PropertyType::List(length, item) => {
                let length = next(length)?;
                (0..length as u64).try_for_each(|_| next(item).map(drop))?;
                Ok(length)
            }
        };
        self.types.iter().map(value).collect()
    }

    #[inline]
    fn decode(&self, scalar: &ScalarType, bytes: &[u8]) -> f64 {
        macro_rules! number {
            ($ty:ty) => {{
                let bytes = *bytes.first_chunk().expect("rows are sized by their types");
                match self.encoding {
                    Encoding::BinaryBigEndian => <$ty>::from_be_bytes(bytes).into(),
                    _ => <$ty>::from_le_bytes(bytes).into(),
                }
            }};
        }
        match scalar {
            ScalarType::Char => number!(i8),
            ScalarType::UChar => number!(u8),
            ScalarType::Short => number!(i16),
            ScalarType::UShort => number!(u16),
            ScalarType::Int => number!(i32),
            ScalarType::UInt => number!(u32),
            ScalarType::Float => number!(f32),
            ScalarType::Double => number!(f64),
        }
    }
}

fn width(scalar: &ScalarType) -> usize {
    match scalar {
        ScalarType::Char | ScalarType::UChar => 1,
        ScalarType::Short | ScalarType::UShort => 2,
        ScalarType::Int | ScalarType::UInt | ScalarType::Float => 4,
        ScalarType::Double => 8,
    }
}

/// An element whose properties all have one type.
pub fn element(
    name: &str,
    count: usize,
    scalar: ScalarType,
    properties: &[impl AsRef<str>],
) -> ElementDef {
    let mut element = ElementDef { count, ..ElementDef::new(name.into()) };
    for property in properties {
        let kind = PropertyType::Scalar(scalar.clone());
        element.properties.add(PropertyDef::new(property.as_ref().into(), kind));
    }
    element
}

/// The header of a binary little-endian file.
pub fn write_header(
    out: &mut impl Write,
    comments: Vec<String>,
    elements: Vec<ElementDef>,
) -> Result<()> {
    let mut header = Header { encoding: Encoding::BinaryLittleEndian, comments, ..Header::new() };
    elements.into_iter().for_each(|element| header.elements.add(element));
    ply_rs_bw::writer::Writer::<DefaultElement>::new().write_header(out, &header)?;
    Ok(())
}

pub fn numbered(prefix: &str, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |index| format!("{prefix}{index}"))
}
