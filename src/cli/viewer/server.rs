//! The viewer's web server. It serves one built-in page, the state, and frames, which it asks of
//! whichever thread owns the renderer.

use std::io::{Cursor, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use image::RgbImage;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::frame;
use super::guard::guard;
use super::setting::{MAX_SIDE, Setting};
use crate::cli::messages::latest_progress;
use crate::core::io;
use crate::geometry::Camera;
use crate::render::{Paint, PendingPicture};
use crate::train::Progress;

const SCRIPTS: [(&str, &str); 9] = [
    ("/basics.js", include_str!("page/basics.js")),
    ("/commands.js", include_str!("page/commands.js")),
    ("/controls.js", include_str!("page/controls.js")),
    ("/crop.js", include_str!("page/crop.js")),
    ("/frames.js", include_str!("page/frames.js")),
    ("/main.js", include_str!("page/main.js")),
    ("/path.js", include_str!("page/path.js")),
    ("/view.js", include_str!("page/view.js")),
    ("/viewpoints.js", include_str!("page/viewpoints.js")),
];
/// A page in a hidden tab asks for the status only once a second.
const WATCHING: Duration = Duration::from_millis(1500);
const DEFAULT_PORT: u16 = 8421;
const MOST_WAITING: usize = 8;

/// With no `port`, the usual one or else any that is free.
pub fn listen(host: IpAddr, port: Option<u16>) -> Result<TcpListener> {
    let wanted = SocketAddr::new(host, port.unwrap_or(DEFAULT_PORT));
    let listener = match TcpListener::bind(wanted) {
        Err(error) if error.kind() == ErrorKind::AddrInUse && port.is_none() => {
            TcpListener::bind((host, 0))
        }
        bound => bound,
    };
    listener.with_context(|| format!("cannot listen on {wanted}"))
}

#[derive(Clone, Default, Serialize)]
struct Status {
    splats: usize,
    step: usize,
    steps: usize,
    losses: Vec<(usize, f32)>,
    /// Empty until there is something to draw.
    server: String,
    /// What is being done until then.
    preparing: (String, usize, usize),
    /// Names that no file has, for a crop, a page and a film.
    outputs: [String; 3],
    /// How the run ended.
    done: Option<String>,
    #[serde(skip)]
    asked: Option<Instant>,
}

type Order = (Camera, Vec<Paint>, oneshot::Sender<Vec<PendingPicture>>);

struct Shared {
    setting: OnceLock<Setting>,
    status: Mutex<Status>,
    orders: mpsc::SyncSender<Order>,
}

impl Shared {
    fn setting(&self) -> Result<&Setting, StatusCode> {
        self.setting.get().ok_or(StatusCode::SERVICE_UNAVAILABLE)
    }
}

pub struct Viewer {
    pub url: String,
    shared: Arc<Shared>,
    orders: mpsc::Receiver<Order>,
}

impl Viewer {
    /// Its page tells of the command's progress until there is something to [`Self::show`].
    pub fn start(listener: TcpListener) -> Result<Self> {
        let (sender, orders) = mpsc::sync_channel(MOST_WAITING);
        let shared =
            Arc::new(Shared { setting: OnceLock::new(), status: Mutex::default(), orders: sender });
        let script = [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")];
        let routes = (SCRIPTS.into_iter())
            .fold(Router::new(), |routes, (path, text)| {
                routes.route(path, get((script.clone(), text)))
            })
            .route("/", get(Html(include_str!("page/index.html"))))
            .route(
                "/setting",
                get(async |State(it): State<Arc<Shared>>| it.setting().map(Json).into_response()),
            )
            .route("/status", get(status_now))
            .route("/frame", get(frame))
            .route("/depth", get(depth))
            .route("/photo", get(photo))
            .layer(middleware::from_fn(guard))
            .with_state(Arc::clone(&shared));

        let url = format!("http://{}/", listener.local_addr()?);
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
            })
        });
        Ok(Self { url, shared, orders })
    }

    pub fn show(&self, setting: Setting, splats: usize) {
        let server = self.shared.setting.get_or_init(|| setting).server.clone();
        *self.shared.status.lock().unwrap() = Status { splats, server, ..Status::default() };
    }

    /// With the steps and losses of the whole curve so far.
    pub fn report(&self, progress: Progress, losses: impl Iterator<Item = (usize, f32)>) {
        let status = &mut *self.shared.status.lock().unwrap();
        (status.step, status.steps, status.splats) =
            (progress.step, progress.steps, progress.splats);
        status.losses.extend(losses.skip(status.losses.len()));
    }

    /// Says how the run ended. Returns for how long a page that is watching may yet need frames.
    pub fn finish(&self, summary: &str) -> Duration {
        let status = &mut *self.shared.status.lock().unwrap();
        status.done = Some(summary.into());
        if status.asked.is_some_and(|it| it.elapsed() < WATCHING) {
            WATCHING
        } else {
            Duration::ZERO
        }
    }

    /// Draws the frames that are waiting, or the first to come within `patience`. Returns whether
    /// there were any.
    pub fn serve(
        &self,
        patience: Duration,
        mut render: impl FnMut(&Camera, Paint) -> Result<PendingPicture>,
    ) -> Result<bool> {
        let Ok(first) = self.orders.recv_timeout(patience) else { return Ok(false) };
        for (camera, paints, reply) in
            [first].into_iter().chain(self.orders.try_iter().take(MOST_WAITING))
        {
            // The browser may have gone.
            reply
                .send(paints.into_iter().map(|it| render(&camera, it)).collect::<Result<_>>()?)
                .ok();
        }
        Ok(true)
    }
}

async fn status_now(State(shared): State<Arc<Shared>>) -> Json<Status> {
    let mut status = shared.status.lock().unwrap();
    status.asked = Some(Instant::now());
    let outputs = [("cropped", "ply"), ("page", "html"), ("film", "mp4")].map(unused_name);
    Json(Status { preparing: latest_progress(), outputs, ..status.clone() })
}

/// In the current folder.
fn unused_name((stem, extension): (&str, &str)) -> String {
    let numbered = (2..).map(|number| format!("{stem}-{number}.{extension}"));
    let mut names = [format!("{stem}.{extension}")].into_iter().chain(numbered);
    names.find(|it| std::fs::symlink_metadata(it).is_err()).unwrap_or_default()
}

async fn draw(
    shared: &Shared,
    query: &frame::Query,
) -> Result<(Camera, Vec<PendingPicture>), StatusCode> {
    let (reply, drawn) = oneshot::channel();
    let camera = query.camera(shared.setting()?).ok_or(StatusCode::BAD_REQUEST)?;
    shared
        .orders
        .try_send((camera, query.paints(), reply))
        .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    Ok((camera, drawn.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?))
}

async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, StatusCode> {
    tokio::task::spawn_blocking(work)
        .await
        .ok()
        .and_then(Result::ok)
        .ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn jpeg(picture: RgbImage) -> Result<Response> {
    let mut bytes = Cursor::new(Vec::new());
    io::encode_image(&mut bytes, &picture.into(), image::ImageFormat::Jpeg)?;
    Ok(([(header::CONTENT_TYPE, "image/jpeg")], bytes.into_inner()).into_response())
}

async fn frame(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<frame::Query>,
) -> Result<Response, StatusCode> {
    let (camera, drawn) = draw(&shared, &query).await?;
    let &Setting { distance, background, .. } = shared.setting()?;
    aside(move || jpeg(query.picture(drawn, &camera, distance as f32, background)?)).await
}

async fn depth(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<frame::Query>,
) -> Result<Json<f64>, StatusCode> {
    if query.paints().last() != Some(&Paint::Surface) {
        return Err(StatusCode::BAD_REQUEST);
    }
    let (_, drawn) = draw(&shared, &query).await?;
    aside(|| frame::depth(drawn).map(Json)).await
}

#[derive(Deserialize)]
struct PhotoQuery {
    camera: usize,
}

async fn photo(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<PhotoQuery>,
) -> Result<Response, StatusCode> {
    let &Setting { ref cameras, background, .. } = shared.setting()?;
    let view =
        cameras.get(query.camera).and_then(|it| it.photo.clone()).ok_or(StatusCode::NOT_FOUND)?;
    let excess = f64::from(view.camera.size.max_element()) / f64::from(MAX_SIDE);
    aside(move || jpeg(view.downscaled(excess).load()?.to_rgb(background))).await
}
