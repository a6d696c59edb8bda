// One task's attempts and, on a live page, why it is in its state and its log.

const panel = { task: null, shown: null };

function attemptsTable(attempts) {
  const cells = (tag, texts) => el("tr", texts.map((text, index) => el(index === 5 ? `${tag}.text` : tag, text)));
  return attempts.length > 0 && el("div.scrolls", el("table",
    cells("th", ["Attempt", "Node", "Budget", "Peak", "Time", "Ending"]),
    attempts.map(({ attempt, node, memory_budget, peak_memory, seconds, ending, reason }) => cells("td", [
      attempt, node, sizeText(memory_budget), sizeText(peak_memory), durationText(seconds),
      endingText(ending) + (reason ? `: ${reason}` : ""),
    ]))));
}

function showFromReport(task) {
  const row = rowsOf(data.table).find((each) => each.task === task);
  const attempts = barsOf(data.timeline).filter((bar) => bar.task === task).sort((a, b) => a.attempt - b.attempt)
    .map((bar) => ({ ...bar, node: rowName(data.timeline.rows[bar.row]), memory_budget: bar.budget, peak_memory: bar.peak }));
  fill(byId("panel-title"), task, " ", row ? pill(row.state) : null);
  fill(byId("panel-why"), row?.reason ? el("p", row.reason) : null, attemptsTable(attempts),
    el("pre.log", ["why", "log"].map((verb) => `packrun ${verb} ${data.arguments} ${shellQuote(task)}\n`)));
}

function showLog({ text, cut }) {
  const log = byId("panel-log");
  const whole = (cut ? "(Only the end is shown. packrun log prints it all.)\n" : "") + (text || "(No output.)");
  if (whole === panel.shown) return;
  const follows = log.hidden || log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
  panel.shown = whole;
  fill(log, whole).hidden = false;
  if (follows) log.scrollTop = log.scrollHeight;
}

async function refreshPanel() {
  const { task } = panel;
  if (!byId("panel").open) return;
  try {
    const [why, log] = await Promise.all([fetchJson("why", { task }), fetchJson("log", { task })]);
    if (task !== panel.task) return;
    fill(byId("panel-title"), task, " ", pill(why.state));
    fill(byId("panel-why"), why.explanation.map((sentence) => el("p", sentence)),
      why.held_by.map((blocker) => el("p", taskLink(blocker.task), " ", pill(blocker.state))), attemptsTable(why.history));
    showLog(log);
  } catch (error) {
    fill(byId("panel-why"), el("p.notice", error.message));
  }
}

function openTask(task) {
  Object.assign(panel, { task, shown: null });
  fill(byId("panel-title"), task);
  fill(byId("panel-why"));
  byId("panel-log").hidden = true;
  if (!byId("panel").open) byId("panel").showModal();
  if (LIVE) refreshPanel();
  else showFromReport(task);
}
