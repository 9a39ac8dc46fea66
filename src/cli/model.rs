//! A file of splats, and the flags that say how to take it.

use std::path::PathBuf;

use anyhow::Result;
use glam::DVec3;

use super::arguments::parse_direction;
use super::interrupt::reporter;
use super::scene::SceneArgs;
use crate::DatasetOptions;
use crate::model::{LoadOptions, Model};

#[derive(clap::Args)]
pub struct ModelArgs {
    pub splats: PathBuf,
    /// Take the cameras and photos from this scene [default: those of the splats' run]
    #[arg(long)]
    pub scene: Option<PathBuf>,
    /// Which way is up in the model: x, y, z, -x, -y, -z or X,Y,Z [default: found from the model]
    #[arg(long, value_name = "AXIS", value_parser = parse_direction, allow_hyphen_values = true)]
    up: Option<DVec3>,
    #[command(flatten)]
    options: SceneArgs,
}

impl ModelArgs {
    /// Those that another command needs to take the model in the same way.
    pub fn flags(&self) -> Vec<String> {
        let up = self.up.map(|up| match up.abs().max_element() {
            1.0 => format!(
                "{}{}",
                if up.element_sum() < 0.0 { "-" } else { "" },
                ["x", "y", "z"][up.abs().max_position()]
            ),
            _ => format!("{},{},{}", up.x, up.y, up.z),
        });
        let DatasetOptions { model, images, masks, .. } = self.options.options();
        let paths = [
            ("--scene", self.scene.clone()),
            ("--model", model),
            ("--images", images),
            ("--masks", masks),
        ];
        let paths = paths.map(|(flag, path)| (flag, path.map(|it| it.display().to_string())));
        [("--up", up)]
            .into_iter()
            .chain(paths)
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten()
            .collect()
    }

    pub fn load(&self) -> Result<Model> {
        self.load_with(false)
    }

    pub fn load_with(&self, spz_y_up: bool) -> Result<Model> {
        let (scene, dataset, up) =
            (self.scene.clone(), self.options.options(), self.up.map(Into::into));
        Ok(Model::load_with(
            &self.splats,
            &LoadOptions { scene, dataset, up, spz_y_up, reporter: reporter().clone() },
        )?)
    }
}
