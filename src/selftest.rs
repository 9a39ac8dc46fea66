pub fn run(_: &crate::Gpu) -> anyhow::Result<()> {
    Ok(())
}
