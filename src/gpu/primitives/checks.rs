//! The parallel primitives against the CPU, for the tests and `devices --check`.

use anyhow::{Result, ensure};

use super::scan::Scan;
use super::sort::{DROPPED, Sorter};
use crate::core::Random;
use crate::gpu::runtime::device::Gpu;
use crate::gpu::runtime::kernel::*;

#[cube(launch, create_dummy_kernel)]
fn iterate(state: &mut [u32], count: u32) {
    let mut value = 1u32;
    for _ in 0..count {
        value = value * 5 + 1;
    }
    state[0] = value;
}

/// Some software drivers stop every loop after 65,535 iterations.
pub fn long_loop(gpu: &Gpu) -> Result<()> {
    const TURNS: u32 = 80_000;
    let state = gpu.alloc(1)?;
    launch!(gpu, iterate, grid(1), CubeDim::new_1d(1), state, TURNS);
    let expected = (0..TURNS).fold(1u32, |value, _| value.wrapping_mul(5).wrapping_add(1));
    ensure!(gpu.read::<u32>(&state)?[0] == expected, "it cuts long loops short");
    Ok(())
}

pub fn scan(gpu: &Gpu) -> Result<()> {
    let scan = |values: &[u32]| {
        let (scan, len) = (Scan::new(gpu, values.len())?, gpu.upload(&[values.len() as u32])?);
        scan.run(&gpu.upload(values)?, &len, values.len());
        let words: Vec<u32> = gpu.read(&scan.offsets)?;
        anyhow::Ok((words[..values.len()].to_vec(), words[words.len() - 1]))
    };
    for len in [0, 1, 3, 255, 1023, 1024, 1025, 4097, 300_001] {
        let mut random = Random::new(&[len as u64]);
        let values: Vec<u32> = (0..len).map(|_| random.below(100) as u32).collect();
        let running = values.iter().scan(0, |sum, it| Some(std::mem::replace(sum, *sum + it)));
        ensure!(scan(&values)? == (running.collect(), values.iter().sum()), "{len} values");
    }
    ensure!(scan(&vec![60_000; 72_000])?.1 == u32::MAX, "a total wraps");
    Ok(())
}

/// Checks that the sort is stable and leaves out dropped keys, at lengths that fit no block.
pub fn sort(gpu: &Gpu) -> Result<()> {
    for (len, bits, spread) in [
        (0, 16, 1),
        (1, 32, 1 << 31),
        (33, 16, 5),
        (2047, 24, 1 << 24),
        (2048, 16, 1 << 20),
        (2049, 16, 1),
        (5000, 24, 1 << 22),
        (530_001, 16, 1 << 18),
    ] {
        let mut random = Random::new(&[len as u64]);
        let mut key = |i| if i % 7 == 3 { DROPPED } else { random.below(spread) as u32 };
        let keys: Vec<u32> = (0..len).map(&mut key).collect();
        let mut order: Vec<u32> = (0..len as u32).collect();
        let sorter = Sorter::new(gpu, len + 5)?;
        // An earlier sort must leave no counts behind.
        sorter.sort_indices(bits, len);
        gpu.write(&sorter.input.keys, &keys);
        let sorted = if len % 2 == 0 {
            sorter.sort_indices(bits, len)
        } else {
            gpu.write(&sorter.input.values, &order);
            gpu.write(&sorter.input.len, &[len as u32]);
            sorter.sort(bits, len + 5)
        };

        order.retain(|&i| keys[i as usize] != DROPPED);
        order.sort_by_key(|&i| keys[i as usize] << (32 - bits));
        let expected_keys: Vec<u32> = order.iter().map(|&i| keys[i as usize]).collect();
        ensure!(gpu.read::<u32>(&sorted.len)?[0] as usize == order.len());
        ensure!(gpu.read(&sorted.values)?.starts_with(&order), "{len} pairs");
        ensure!(gpu.read(&sorted.keys)?.starts_with(&expected_keys));
    }
    Ok(())
}

#[test]
fn scans_match_a_running_sum() {
    scan(&Gpu::for_tests()).unwrap();
}

#[test]
fn sorts_stably_and_drops_at_awkward_lengths() {
    sort(&Gpu::for_tests()).unwrap();
}
