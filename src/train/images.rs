//! The training photos on the GPU. Those that fit stay there; the rest are written into a ring
//! of slots ahead of their steps, from RAM or from disk.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::Result;
use glam::UVec2;
use rayon::prelude::*;

use super::halve::halve_into;
use super::loss::Texels;
use crate::core::is_out_of_memory;
use crate::gpu::{Buffer, Gpu};
use crate::render::Rasterizer;
use crate::scene::ImageCache;

/// Photos share buffers of about this size, which can be given up one by one.
const SLAB_WORDS: usize = 16 << 20;
const MOST_STEPS_AHEAD: usize = 16;

/// What one step looks at: a photo, or a band of one that is too large for the adapter.
#[derive(Clone)]
pub struct Frame {
    pub entry: usize,
    pub rows: Range<u32>,
    pub width: u32,
    pub is_deep: bool,
}

impl Frame {
    pub fn of_cache(cache: &ImageCache, max_pixels: usize) -> Vec<Self> {
        let bands = cache.entries.iter().enumerate().flat_map(|(entry, it)| {
            let size = it.view.camera.size;
            Rasterizer::bands(size, max_pixels).into_iter().map(move |rows| Self {
                entry,
                rows,
                width: size.x,
                is_deep: it.is_deep,
            })
        });
        bands.collect()
    }

    pub fn pixels(&self) -> usize {
        self.rows.len() * self.width as usize
    }

    pub fn words(&self) -> usize {
        self.pixels() << u8::from(self.is_deep)
    }
}

struct Slab {
    frames: Vec<usize>,
    words: usize,
}

struct Slot {
    buffer: Buffer,
    frame: Mutex<Option<usize>>,
}

pub struct GpuImages {
    gpu: Gpu,
    pub cache: ImageCache,
    pub frames: Vec<Frame>,
    resident: Vec<Option<Buffer>>,
    slabs: Vec<Slab>,
    ring: Vec<Slot>,
    halved: Buffer,
}

impl GpuImages {
    /// The least memory that photos need, for each word of the largest.
    pub const BYTES_A_WORD: u64 = 2 * 4 + 1;

    /// Uploads as many frames as fit in `room` bytes.
    pub fn new(gpu: &Gpu, cache: ImageCache, frames: Vec<Frame>, room: u64) -> Result<Self> {
        let largest = frames.iter().map(Frame::words).max().unwrap_or(0);
        let mut images = Self {
            gpu: gpu.clone(),
            resident: vec![None; frames.len()],
            cache,
            frames,
            slabs: Vec::new(),
            ring: Vec::new(),
            halved: gpu.alloc(largest / 4)?,
        };
        let words = |frame: &Frame| frame.words().next_multiple_of(Buffer::ALIGNMENT);
        let mut room = (room / 4) as usize;
        if images.frames.iter().map(words).sum::<usize>() > room {
            room = room.saturating_sub(images.make_ring(room)?);
        }

        // Those that the RAM cache could not hold come first.
        let mut order: Vec<_> = (0..images.frames.len()).collect();
        order.sort_by_key(|&frame| {
            images.cache.entries[images.frames[frame].entry].cached.is_some()
        });
        let mut waiting = order.as_slice();
        while let Some(&first) = waiting.first() {
            let limit = SLAB_WORDS.min(gpu.max_words()).max(words(&images.frames[first])).min(room);
            let ends = waiting.iter().scan(0, |end, &frame| {
                *end += words(&images.frames[frame]);
                Some(*end)
            });
            let ends: Vec<_> = ends.take_while(|&end| end <= limit).collect();
            let Some(&size) = ends.last() else { break };
            let slab = match gpu.alloc(size) {
                Err(error) if is_out_of_memory(&error) => {
                    images.evict()?;
                    images.make_ring(0)?;
                    break;
                }
                slab => slab?,
            };
            let (frames, rest) = waiting.split_at(ends.len());
            for (&frame, end) in frames.iter().zip(ends) {
                let it = &images.frames[frame];
                images.resident[frame] = Some(slab.part(end - words(it), it.words()));
            }
            images.slabs.push(Slab { frames: frames.to_vec(), words: size });
            (waiting, room) = (rest, room - size);
        }
        images.upload_residents()?;
        Ok(images)
    }

    fn upload_residents(&mut self) -> Result<()> {
        // Those that the RAM cache could not hold are decoded again, which takes a while.
        let is_slow = |frame: usize| self.cache.entries[self.frames[frame].entry].cached.is_none();
        let slow = (0..self.frames.len()).filter(|&it| self.resident[it].is_some() && is_slow(it));
        let count = self.cache.reporter.counter("uploading", "photo", slow.count());
        self.cache.decoders.install(|| {
            self.resident.par_iter().enumerate().try_for_each(|(frame, place)| {
                if let Some(place) = place {
                    self.write(frame, place)?;
                    self.gpu.submit_writes();
                    is_slow(frame).then(&count).transpose()?;
                }
                anyhow::Ok(())
            })
        })?;
        drop(count);
        let mut is_streamed = vec![false; self.cache.entries.len()];
        for (frame, place) in self.frames.iter().zip(&self.resident) {
            is_streamed[frame.entry] |= place.is_none();
        }
        for (entry, is_streamed) in self.cache.entries.iter_mut().zip(is_streamed) {
            entry.cached.take_if(|_| !is_streamed && entry.can_reload);
        }
        Ok(())
    }

    /// Makes a ring, if there is none, of up to about `words`. Returns its size.
    fn make_ring(&mut self, words: usize) -> Result<usize> {
        let largest = self.largest();
        let slots = 2 * (words / largest / 2).clamp(1, MOST_STEPS_AHEAD);
        if self.ring.is_empty() {
            let slot = |_| Ok(Slot { buffer: self.gpu.alloc(largest)?, frame: Mutex::new(None) });
            self.ring = (0..slots).map(slot).collect::<Result<_>>()?;
        }
        Ok(self.ring.len() * largest)
    }

    fn write(&self, frame: usize, to: &Buffer) -> Result<()> {
        let frame = &self.frames[frame];
        let photo = self.cache.entries[frame.entry].photo()?;
        let first = (frame.rows.start * frame.width) as usize;
        self.gpu.write_ahead(to, &photo.words(first..first + frame.pixels()));
        Ok(())
    }

    /// Frees some GPU memory by streaming more photos. Returns whether there was any to gain.
    pub fn evict(&mut self) -> Result<bool> {
        if self.spare_bytes() <= 0 {
            return Ok(false);
        }
        while let Some(slab) = self.slabs.pop() {
            slab.frames.into_iter().for_each(|frame| self.resident[frame] = None);
            match self.make_ring(0) {
                Err(error) if is_out_of_memory(&error) && !self.slabs.is_empty() => {}
                made => return made.map(|_| true),
            }
        }
        Ok(false)
    }

    /// What evicting every photo would free, less the ring that they would then need.
    pub fn spare_bytes(&self) -> i64 {
        let ring = if self.ring.is_empty() { 2 * self.largest() } else { 0 };
        4 * (self.slabs.iter().map(|slab| slab.words).sum::<usize>() as i64 - ring as i64)
    }

    fn largest(&self) -> usize {
        self.frames.iter().map(Frame::words).max().unwrap_or(1)
    }

    pub fn resident_count(&self) -> usize {
        self.resident.iter().flatten().count()
    }

    pub fn resident_bytes(&self) -> u64 {
        self.resident.iter().flatten().map(|photo| 4 * photo.words() as u64).sum()
    }

    /// How many steps may be queued at once, while as many more are being fetched.
    pub fn steps_ahead(&self) -> usize {
        if self.ring.is_empty() { usize::MAX } else { self.ring.len() / 2 }
    }

    /// Brings in `frames`, those of the steps from `first` on. No earlier step that shares a
    /// slot with one of them may still be queued.
    pub fn fetch(&self, first: usize, frames: &[usize]) -> Result<()> {
        if self.ring.is_empty() {
            return Ok(());
        }
        let fetch = |(index, &frame): (usize, &usize)| {
            let slot = &self.ring[(first + index) % self.ring.len()];
            let mut held = slot.frame.lock().unwrap();
            if self.resident[frame].is_none() && *held != Some(frame) {
                self.write(frame, &slot.buffer)?;
                *held = Some(frame);
            }
            Ok(())
        };
        self.cache.decoders.install(|| frames.par_iter().enumerate().try_for_each(fetch))
    }

    /// A fetched frame's pixels.
    pub fn get(&self, step: usize, frame: usize) -> Texels {
        let streamed = || self.ring[step % self.ring.len()].buffer.clone();
        Texels {
            words: self.resident[frame].clone().unwrap_or_else(streamed),
            is_deep: self.frames[frame].is_deep,
        }
    }

    /// A photo averaged over squares of four pixels. It lasts until the next call.
    pub fn halve(&self, photo: &Texels, size: UVec2) -> Texels {
        halve_into(&self.gpu, photo, size, &self.halved);
        Texels { words: self.halved.clone(), is_deep: photo.is_deep }
    }
}
