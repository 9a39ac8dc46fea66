//! A folder of blocks: what was asked of it, and what has been done.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::budget::{Budget, MOST_BLOCKS};
use crate::core::{Reporter, io};
use crate::gpu::Gpu;
use crate::model::run_files::{CONFIG, CUT, ORDER, RESULT};
use crate::run::folder::{Existing, Folder};
use crate::run::request::Request;
use crate::scene::{Preference, RUN_POSES};
use crate::train::{Config, Plan};

const FORMAT: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    /// The coarse model, and the cut that follows from it.
    Coarse,
    Block(usize),
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Coarse => write!(f, "coarse"),
            Self::Block(number) => write!(f, "{number}"),
        }
    }
}

impl Job {
    /// That of its run's folder.
    pub fn name(self) -> String {
        if self == Self::Coarse { self.to_string() } else { format!("block-{self}") }
    }
}

pub struct Wish {
    /// For the site as a whole.
    pub request: Request,
    pub blocks: Option<usize>,
    /// What each job is limited to, and what its GPU offers otherwise.
    pub memory: Option<u64>,
    pub default_memory: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    format: u32,
    /// Absolute, as the scene was named, and where its poses are.
    named: PathBuf,
    pub scene: PathBuf,
    #[serde(flatten)]
    pub budget: Budget,
    pub memory: Option<u64>,
    pub photo_cache: u64,
}

pub struct Site {
    /// Absolute, since jobs start anywhere.
    pub path: PathBuf,
    pub order: Order,
    pub config: Config,
}

fn with_absolute_paths(mut config: Config) -> Result<Config> {
    let scene = &mut config.dataset;
    let paths = [
        &mut config.init,
        &mut config.depths,
        &mut scene.model,
        &mut scene.images,
        &mut scene.masks,
    ];
    for path in paths.into_iter().flatten() {
        *path = absolute(&path)?;
    }
    Ok(config)
}

impl Site {
    pub fn is_at(path: &Path) -> bool {
        path.join(ORDER).is_file() && path.join(CONFIG).is_file()
    }

    pub fn open(path: &Path) -> Result<Self> {
        ensure!(Self::is_at(path), "{} is no folder of `gausplat blocks`", path.display());
        let file = path.join(ORDER);
        let order: Order = io::read_json(&file)?;
        io::ensure_format(order.format, FORMAT, &file)?;
        let file = file.display();
        let Budget { blocks, coarse_shrink, .. } = order.budget;
        ensure!(
            (1..=MOST_BLOCKS).contains(&blocks) && (1..=2).contains(&coarse_shrink),
            "{file} is damaged"
        );
        let config = Config::default().with_file(path.join(CONFIG))?;
        Ok(Self { path: absolute(path)?, order, config })
    }

    /// Makes the folder, or opens one that was made with the same settings. `gpu` is for solving
    /// poses.
    pub fn plan(
        mut wish: Wish,
        gpu: impl FnOnce() -> Result<Gpu>,
        reporter: &Reporter,
    ) -> Result<Self> {
        wish.request.config = with_absolute_paths(wish.request.config)?;
        let path = &wish.request.output.clone();
        if Self::is_at(path) {
            let site = Self::open(path)?;
            site.ensure_same(&wish)
                .with_context(|| format!("cannot go on with {}", path.display()))?;
            return Ok(site);
        }
        // A plan that was cut short left its order and no settings.
        ensure!(
            !Folder::holds_a_run(path) || path.join(ORDER).exists(),
            "{} holds a run: choose another folder",
            path.display()
        );
        let (posed, request) = (wish.request.open_posed(&Preference::default())?, &wish.request);
        let poses = path.join(RUN_POSES);
        let (scene, dataset) = match posed {
            Some(dataset) => (request.scene.clone(), dataset),
            None => {
                (poses.clone(), request.solve_poses(|| Ok(poses), None, None, gpu, reporter)?.0)
            }
        };
        dataset.ensure_usable(dataset.split(request.config.training_split()).len(), &[])?;
        let plan = Plan::choose(&request.config, &dataset);
        let mut config = Config { downscale: Some(plan.downscale), ..request.config.clone() };
        // Blocks get the regularisation that one run with all their splats would.
        let whole = Config { max_splats: Some(plan.wanted_splats), ..config.clone() };
        let chosen =
            config.regularisation.against(Plan::choose(&whole, &dataset).risk, config.surface);
        (config.regularisation.dropout, config.regularisation.falloff) =
            (chosen.dropout, chosen.falloff);
        let order = Order {
            format: FORMAT,
            named: dunce::canonicalize(&request.scene)?,
            scene: dunce::canonicalize(scene)?,
            budget: Budget::choose(
                &plan,
                &config,
                wish.blocks,
                wish.memory.or(wish.default_memory),
            )?,
            memory: wish.memory,
            photo_cache: request.photo_cache,
        };
        io::write_json(&path.join(ORDER), &order)?;
        let settings = toml::to_string(&config)?;
        io::writing(&path.join(CONFIG), |out| Ok(out.write_all(settings.as_bytes())?))?;
        Self::open(path)
    }

    fn ensure_same(&self, wish: &Wish) -> Result<()> {
        let (order, asked) = (&self.order, &wish.request.config);
        let is_same_scene =
            dunce::canonicalize(&wish.request.scene).is_ok_and(|it| it == order.named);
        ensure!(is_same_scene, "its scene is {}", order.named.display());
        let blocks = order.budget.blocks;
        ensure!(wish.blocks.is_none_or(|it| it == blocks), "it has {blocks} blocks");
        let (was, is) = (self.config.settings(), asked.settings());
        let changed = is.iter().find(|it| !was.contains(it));
        match changed {
            Some((key, value)) => bail!("{key} was not {value}"),
            None => Ok(()),
        }
    }

    pub fn folder(&self, job: Job) -> PathBuf {
        self.path.join(job.name())
    }

    pub fn is_done(&self, job: Job) -> bool {
        let has_result = self.folder(job).join(RESULT).is_file();
        has_result && (job != Job::Coarse || self.path.join(CUT).is_file())
    }

    pub fn blocks(&self) -> impl Iterator<Item = Job> + use<> {
        (0..self.order.budget.blocks).map(Job::Block)
    }

    pub fn missing_blocks(&self) -> Vec<Job> {
        self.blocks().filter(|&job| !self.is_done(job)).collect()
    }

    /// Whether the result is there, and no older than any block.
    pub fn is_merged(&self) -> bool {
        let time = |folder: &Path| folder.join(RESULT).metadata().and_then(|it| it.modified()).ok();
        self.blocks()
            .all(|job| time(&self.folder(job)).is_some_and(|it| Some(it) <= time(&self.path)))
    }

    /// A run in the job's folder, with these settings.
    pub(super) fn request(&self, job: Job, config: Config) -> Request {
        Request::new(
            self.order.scene.clone(),
            self.folder(job),
            Existing::Resume,
            config,
            self.order.photo_cache,
        )
    }

    /// The words of a command of this program on this folder, such as `block DIR 3`.
    pub fn command(&self, verb: &str, more: &[String]) -> Result<Vec<String>> {
        let text = |path: &Path| {
            let text = path.to_str().with_context(|| format!("{} is not Unicode", path.display()));
            text.map(String::from)
        };
        let words = [text(&std::env::current_exe()?)?, verb.into(), text(&self.path)?];
        Ok([&words[..], more].concat())
    }
}
