// Canvases that paint themselves whenever their size or the colour scheme changes.

class Painter {
  constructor(canvas) {
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    this.style = getComputedStyle(canvas);
    this.colours = {};
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `11px ${this.style.fontFamily}`;
    this.context.textBaseline = "middle";
  }

  use(colour, alpha = 1) {
    this.colours[colour] ??= this.style.getPropertyValue(`--${colour}`);
    this.context.fillStyle = this.colours[colour];
    this.context.globalAlpha = alpha;
  }

  // Fills a rectangle on whole pixels, so that neighbours leave no seam. It is at least one pixel each way.
  box(colour, left, top, right, bottom, alpha = 1) {
    const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio;
    const least = 1 / devicePixelRatio;
    [left, top, right, bottom] = [Math.max(left, -1), top, Math.min(right, this.width + 1), bottom].map(snap);
    this.use(colour, alpha);
    this.context.fillRect(left, top, Math.max(right - left, least), Math.max(bottom - top, least));
  }

  textWidth(text) {
    return this.context.measureText(printable(text)).width;
  }

  // `anchor` is 0 to start at x, 1 to end there, and 0.5 to centre. The text stays on the canvas.
  text(colour, text, x, y, anchor = 0) {
    const width = this.textWidth(text);
    this.use(colour);
    this.context.fillText(printable(text), Math.max(Math.min(x - anchor * width, this.width - width), 0), y);
  }
}

const paints = new Map();

function repaint(canvas) {
  if (canvas.clientWidth > 0) paints.get(canvas)?.(new Painter(canvas));
}

const resizes = new ResizeObserver((entries) => entries.forEach((entry) => repaint(entry.target)));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => paints.forEach((_, canvas) => repaint(canvas)));

// `describe(x, y)` takes fractions of the canvas, and gives the lines of a tooltip, if any.
function chart(label, height, paint, describe = () => null) {
  const canvas = el("canvas", { role: "img", ariaLabel: label, style: { height: `${height}px` } });
  canvas.onpointermove = (event) => showTooltip(event, describe(...pointIn(canvas, event)));
  paints.set(canvas, paint);
  resizes.observe(canvas);
  return canvas;
}

// The tooltip is hidden on entering something else, not on leaving a chart, since
// a refresh may have replaced the one that the pointer was over.
document.addEventListener("pointerover", (event) => event.target.tagName !== "CANVAS" && showTooltip(event, null));

function pointIn(node, event) {
  const { left, top, width, height } = node.getBoundingClientRect();
  const within = (fraction) => Math.min(Math.max(fraction, 0), 0.999999);
  return [within((event.clientX - left) / width), within((event.clientY - top) / height)];
}

function forgetRemovedCharts() {
  for (const canvas of paints.keys()) {
    if (canvas.isConnected) continue;
    resizes.unobserve(canvas);
    paints.delete(canvas);
  }
}

// The smallest round step that is at least `least`.
function roundSeconds(least) {
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
  const unit = least < 1 ? 10 ** Math.floor(Math.log10(least)) : least > steps.at(-1) ? 86400 : 1;
  return unit * (steps.find((step) => unit * step >= least) ?? Math.ceil(least / unit));
}
