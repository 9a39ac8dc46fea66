{
  // The viewer's field of view is across the window's longer side, and ours across the shorter.
  const aspect = Math.max(innerWidth / innerHeight, innerHeight / innerWidth);
  const views = [settings.cameras[0], ...settings.annotations.map((it) => it.camera)].map((it) => it.initial);
  for (const view of options.collisionUrl ? [] : views) {
    view.fov = Math.min(120, (360 / Math.PI) * Math.atan(aspect * Math.tan((view.fov * Math.PI) / 360)));
  }
  const { app, state, events } = await createViewer({ container: document.body, settings, ...options });
  // The viewer goes by the browser's name, which a tablet's does not give away.
  if (matchMedia("(pointer: coarse)").matches) state.inputMode = "touch";

  // It flies to a viewpoint in its orbit mode, which passes through walls. A visitor walks on from there.
  let goal = views[0];
  events.on("selectedAnnotation:changed", (index) => (goal = index === null ? goal : views[index + 1]));
  app.on("update", () => {
    if (!goal || !state.loaded || !state.walkAllowed) return;
    const eye = app.root.findComponent("camera").entity.getPosition().toArray();
    if (state.cameraMode === "anim" || Math.hypot(...eye.map((it, axis) => it - goal.position[axis])) < 0.05) {
      [goal, state.cameraMode] = [null, "walk"];
    }
  });
}
