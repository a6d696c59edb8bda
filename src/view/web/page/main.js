// Draws the page, and keeps a live one current.

let data = JSON.parse(byId("data").textContent);

// Each part of the page, with what it is drawn from. A part whose sources have not changed is left alone,
// so that a refresh takes no selection from the user.
const PARTS = [
  ["headline", headline, () => data.now],
  ["notices", notices, () => [data.status.notes, data.status.damage]],
  ["advice", adviceSection, () => data.advice],
  ["progress", progressSection, () => data.status.steps],
  ["jobs", jobsSection, () => [data.status.jobs, data.status.next]],
  ["timeline", timelineSection, () => [data.timeline, zoom.range]],
  ["memory", memorySection, () => [data.timeline, zoom.range]],
  ["gpus", gpusSection, () => [data.gpus, data.timeline.seconds, zoom.range]],
  ["failures", failuresSection, () => data.status.failures],
  ["steps", stepsSection, () => data.steps],
];
const drawnFrom = new Map();

function hasChanged(name, sources) {
  const text = JSON.stringify(sources);
  const changed = drawnFrom.get(name) !== text;
  drawnFrom.set(name, text);
  return changed;
}

function render() {
  for (const [id, draw, sources] of PARTS) {
    if (hasChanged(id, sources())) fill(byId(id), draw(data));
  }
  if (hasChanged("table", [data.table, data.status.steps])) renderTable();
  forgetRemovedCharts();
}

async function refreshData() {
  try {
    data = await fetchJson("data");
    byId("offline").hidden = true;
  } catch (error) {
    const notice = `This is as of ${dateText(data.now)}: the dashboard does not answer (${error.message.trim()}).`;
    fill(byId("offline"), notice).hidden = false;
  }
  if (!zoom.dragging) render();
}

async function repeat(refresh, pause) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, pause()));
    if (!document.hidden) await refresh();
  }
}

render();
if (LIVE) {
  // A large run's data is megabytes, and may come through a slow tunnel.
  repeat(refreshData, () => 2000 + data.table.rows.length / 2);
  repeat(refreshPanel, () => 1000);
}
