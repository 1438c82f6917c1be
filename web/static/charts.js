// Draws each [data-chart] from the JSON inside it, and again whenever that or the theme changes.
"use strict";

(() => {
  const HOUR = 3600;
  const DAY = 24 * HOUR;
  const drawn = new Map(); // by element: its JSON, its plot, and the range that it is zoomed to

  const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  const dark = matchMedia("(prefers-color-scheme: dark)");
  // The style sheet has the first colours. Later hues step by the golden angle, which never repeats.
  const nthColour = (n) =>
    css(`c${n}`) || `oklch(${(dark.matches ? 0.68 : 0.42) + 0.08 * (n % 3)} 0.14 ${n * 137.508})`;
  const seconds = (time) => Date.parse(time) / 1000;
  const utc = (options) => {
    const format = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
    return (time) => format.format(time * 1000);
  };
  const dayOf = utc({ day: "numeric", month: "short" });
  const dateOf = utc({ day: "numeric", month: "short", year: "numeric" });
  const hourOf = utc({ hour: "2-digit", minute: "2-digit" });

  function axis(options) {
    return {
      stroke: css("soft"),
      font: `11px ${css("sans")}`,
      grid: { stroke: css("rule"), width: 1 },
      ticks: { show: false },
      ...options,
    };
  }

  function timeAxis(shortest) {
    const steps = [1, 3, 6, 12, 24, 48, 96, 168, 336, 720, 1440, 2160, 4320, 8760, 17520];
    return axis({
      size: 28,
      space: 64,
      grid: { show: false },
      incrs: steps.map((hours) => hours * HOUR).filter((step) => step >= shortest),
      values: (_, times) => times.map((time) => (time % DAY ? hourOf(time) : dayOf(time))),
    });
  }

  function line(label, colour, places, options) {
    return {
      label,
      stroke: colour,
      width: 1.5,
      points: { show: false },
      value: (_, value) => value?.toFixed(places) ?? "",
      ...options,
    };
  }

  const legend = { markers: { width: 0, fill: (u, index) => u.series[index].stroke(u, index) } };

  function history({ days, voi_kl, random_kl, colours }) {
    const models = colours.filter(([name]) => Object.hasOwn(voi_kl, name));
    return {
      data: [days.map(seconds), ...models.map(([name]) => voi_kl[name]), random_kl],
      options: {
        height: 230,
        legend,
        scales: { y: { range: (_, __, top) => [0, 1.08 * top || 0.001] } },
        axes: [timeAxis(DAY), axis({ size: 48, values: (_, ticks) => ticks.map(String) })],
        series: [
          { label: " ", value: (_, time) => (time == null ? "" : dateOf(time)) },
          ...models.map(([name, colour]) => line(name, nthColour(colour), 4)),
          line("A random hour", css("soft"), 4, { dash: [4, 4], width: 1 }),
        ],
      },
    };
  }

  function windowChart(spec, state) {
    const [from, start, end, until] = [spec.from, spec.start, spec.end, spec.until].map(seconds);
    const times = Array.from({ length: (until - from) / HOUR + 1 }, (_, n) => from + n * HOUR);
    const offset = (market) => (seconds(market.first_hour) - from) / HOUR;
    const column = (market, name) => times.map((_, n) => market[name][n - offset(market)] ?? null);
    const [own] = spec.prices;
    const binary = spec.prices.length === 1;
    const volumes = spec.prices.map((market) => column(market, "volume"));
    const volume = times.map((_, n) =>
      volumes.reduce((sum, each) => (each[n] == null ? sum : sum + each[n]), null),
    );
    const blind = new Set(spec.prices.flatMap((m) => m.blind.map((n) => times[n + offset(m)])));
    const lines = binary
      ? [
          [column(own, "price"), line("Quoted", css("faint"), 3, { width: 1 })],
          [column(own, "trusted"), line("Trusted", css("ink"), 3, { width: 1.25 })],
        ]
      : spec.prices.map((m, n) => [column(m, "trusted"), line(m.label, nthColour(n), 3)]);
    const priced = volume.findLastIndex((value) => value != null);
    const marks = spec.marks.map((mark) => ({ ...mark, at: seconds(mark.at) }));
    const quote = binary && own.quote && [seconds(own.quote.observed_at), own.quote.price];

    // The top of the plot is kept for the markers, and its foot for the volume.
    function priceRange(_, low, high) {
      if (low == null) return [0, 1];
      if (quote) [low, high] = [Math.min(low, quote[1]), Math.max(high, quote[1])];
      const span = Math.max(high - low, 0.05);
      const middle = (low + high) / 2;
      return [middle - 0.8 * span, middle + 0.72 * span];
    }

    function backdrop(u) {
      const pen = new Pen(u);
      pen.band(start, end, css("shade"));
      u.ctx.globalAlpha = 0.16;
      for (const hour of blind) pen.band(hour, hour + HOUR, css("bad"));
      pen.done();
    }

    function annotate(u) {
      const pen = new Pen(u);
      const { top, height } = u.bbox;
      if (spec.oracle) {
        const x = pen.x(seconds(spec.oracle) + HOUR / 2);
        pen.stroke([x, top], [x, top + height], css("oracle"), 1.5, [5, 3]);
      }
      if (quote) pen.dot(pen.x(quote[0]), pen.y(quote[1]), 3, css("ink"));
      const { min, max } = u.scales.x;
      const seen = marks.filter(({ at }) => min <= at && at <= max).sort((a, b) => a.at - b.at);
      const places = fan(seen.map(({ at }) => pen.x(at)), 20 * pen.ratio, u.bbox);
      const placed = seen.map((mark, n) => ({ ...mark, place: places[n] }));
      // The best crux is drawn last, so that its means lie on top of any that coincide.
      for (const mark of placed.sort((a, b) => b.number - a.number)) drawMark(pen, mark);
      pen.done();
    }

    function drawMark(pen, { at, pivot, prior, posterior, number, colour, place }) {
      const { top, height } = pen.u.bbox;
      const [x, ink, neck] = [pen.x(at), nthColour(colour), top + 34 * pen.ratio];
      const beliefs = [prior, posterior].filter((belief) => belief != null).map((b) => pen.y(b));
      pen.stroke([place, top + 19 * pen.ratio], [x, neck], ink, 1);
      pen.stroke([x, neck], [x, beliefs.length ? Math.max(...beliefs) : top + height], ink, 1, [2, 2]);
      [1 - spec.averageHours, 1].slice(0, beliefs.length).forEach((hours, n) => {
        const first = seconds(pivot) + hours * HOUR;
        const last = first + (spec.averageHours - 1) * HOUR;
        pen.stroke([pen.x(first), beliefs[n]], [pen.x(last), beliefs[n]], ink, 3);
      });
      pen.dot(place, top + 10 * pen.ratio, 9, ink, number);
    }

    state.around = (id) => {
      const { at } = marks.find((mark) => mark.id === id);
      const reach = 2.5 * spec.averageHours * HOUR;
      return { min: Math.max(from, at - reach), max: Math.min(until, at + reach) };
    };
    return {
      data: [times, volume.map((cash) => cash && Math.sqrt(cash)), ...lines.map(([values]) => values)],
      last: priced,
      options: {
        height: spec.height ?? (innerWidth < 600 ? 300 : 360),
        class: binary ? "lone" : "several",
        legend,
        scales: {
          y: { range: priceRange },
          volume: { range: (_, __, top) => [0, 7 * top || 1] },
        },
        axes: [
          timeAxis(HOUR),
          axis({ size: 42, filter: (_, ticks) => ticks.map((p) => (p < 0 || p > 1 ? null : p)) }),
        ],
        series: [
          {
            label: " ",
            value: (_, time) =>
              time == null
                ? "Point to read, drag to zoom"
                : `${dateOf(time)}, ${hourOf(time)}${blind.has(time) ? " (blind)" : ""}`,
          },
          line("Volume", css("faint"), 0, {
            scale: "volume",
            value: (_, root) => (root == null ? "" : Math.round(root ** 2).toLocaleString("en")),
            width: 0,
            fill: `${css("faint")}99`,
            paths: uPlot.paths.bars({ size: [0.9, Infinity, 1], align: 1 }),
          }),
          ...lines.map(([, series]) => series),
        ],
        hooks: { drawClear: [backdrop], draw: [annotate] },
      },
    };
  }

  // Spreads sorted positions at least `gap` apart, each cluster about its own middle.
  function fan(wanted, gap, { left, width }) {
    const clusters = [];
    const first = ({ sum, size }) => {
      const centred = sum / size - ((size - 1) * gap) / 2;
      return Math.max(left + gap / 2, Math.min(centred, left + width - (size - 0.5) * gap));
    };
    for (const x of wanted) {
      let cluster = { sum: x, size: 1 };
      while (clusters.length && first(clusters.at(-1)) + clusters.at(-1).size * gap > first(cluster)) {
        const { sum, size } = clusters.pop();
        cluster = { sum: sum + cluster.sum, size: size + cluster.size };
      }
      clusters.push(cluster);
    }
    return clusters.flatMap((c) => Array.from({ length: c.size }, (_, n) => first(c) + n * gap));
  }

  // Draws inside a plot's frame. Positions are in canvas pixels, and sizes in CSS pixels.
  class Pen {
    constructor(u) {
      const { left, top, width, height } = u.bbox;
      Object.assign(this, { u, ctx: u.ctx, ratio: uPlot.pxRatio });
      this.ctx.save();
      this.ctx.beginPath();
      this.ctx.rect(left, top, width, height);
      this.ctx.clip();
    }
    x(time) {
      return this.u.valToPos(time, "x", true);
    }
    y(price) {
      return this.u.valToPos(price, "y", true);
    }
    band(from, until, fillStyle) {
      const [left, right] = [from, until].map((time) => Math.round(this.x(time)));
      this.ctx.fillStyle = fillStyle;
      this.ctx.fillRect(left, this.u.bbox.top, right - left, this.u.bbox.height);
    }
    stroke(from, to, strokeStyle, width, dash = []) {
      Object.assign(this.ctx, { strokeStyle, lineWidth: width * this.ratio });
      this.ctx.setLineDash(dash.map((length) => length * this.ratio));
      this.ctx.beginPath();
      this.ctx.moveTo(...from);
      this.ctx.lineTo(...to);
      this.ctx.stroke();
    }
    dot(x, y, radius, fillStyle, label = "") {
      this.ctx.fillStyle = fillStyle;
      this.ctx.beginPath();
      this.ctx.arc(x, y, radius * this.ratio, 0, 2 * Math.PI);
      this.ctx.fill();
      Object.assign(this.ctx, {
        fillStyle: css("paper"),
        font: `600 ${11 * this.ratio}px ${css("sans")}`,
        textAlign: "center",
        textBaseline: "middle",
      });
      this.ctx.fillText(label, x, y + this.ratio / 2);
    }
    done() {
      this.ctx.restore();
    }
  }

  // uPlot knows only the mouse. One finger drags out a range, two pinch, and the page still scrolls.
  function zoomByTouch(plot, whole) {
    const { over } = plot;
    const fingers = new Map(); // where each came down, the time there, and where it is now
    const place = ({ clientX }) => clientX - over.getBoundingClientRect().left;
    const select = (left, width) => plot.setSelect({ left, width, top: 0, height: over.clientHeight }, false);
    const show = (from, until) => {
      const [min, max] = [Math.max(from, whole.min), Math.min(until, whole.max)];
      if (max - min >= 3 * HOUR) plot.setScale("x", { min, max });
    };
    over.style.touchAction = "pan-y";
    over.onpointerdown = (event) => {
      if (event.pointerType === "mouse") return;
      const x = place(event);
      fingers.set(event.pointerId, { from: x, time: plot.posToVal(x, "x"), x });
    };
    over.onpointermove = (event) => {
      if (!fingers.has(event.pointerId)) return;
      fingers.get(event.pointerId).x = place(event);
      const [one, other] = fingers.values();
      if (!other) return select(Math.min(one.from, one.x), Math.abs(one.x - one.from));
      select(0, 0);
      const perPixel = (other.time - one.time) / (other.x - one.x);
      show(one.time - one.x * perPixel, one.time + (over.clientWidth - one.x) * perPixel);
    };
    over.onpointerup = over.onpointercancel = ({ type }) => {
      if (!fingers.size) return;
      const { left, width } = plot.select;
      fingers.clear();
      select(0, 0);
      if (type === "pointerup" && width > 20) show(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
    };
  }

  function draw(element, state) {
    const holder = element.querySelector(".plot");
    const kind = { history, window: windowChart }[element.dataset.chart];
    const { data, options, last = data[0].length - 1 } = kind(JSON.parse(state.json), state);
    const whole = { min: data[0][0], max: data[0].at(-1) };
    const { zoom, plot: before } = state;
    const hidden = new Set(before?.series.filter((s) => !s.show).map((s) => s.label));
    for (const series of options.series) series.show = !hidden.has(series.label);
    const cursor = before && { left: before.cursor.left, top: before.cursor.top };
    before?.destroy();

    const reset = holder.querySelector(".reset") ?? document.createElement("button");
    Object.assign(reset, { className: "reset", textContent: "Show all", hidden: !zoom });
    reset.onclick = () => state.plot.setScale("x", whole);
    const noteZoom = ({ scales: { x } }) => {
      state.zoom = x.min > whole.min || x.max < whole.max ? { min: x.min, max: x.max } : null;
      reset.hidden = !state.zoom;
    };
    state.plot = new uPlot(
      {
        ...options,
        width: holder.clientWidth,
        padding: [6, 20, 0, 0],
        tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "UTC"),
        cursor: { y: false, points: { show: false }, ...cursor },
        hooks: { ...options.hooks, setScale: [noteZoom] },
      },
      data,
      (plot, ready) => {
        holder.prepend(plot.root); // before the button, which it would otherwise cover
        ready();
      },
    );
    zoomByTouch(state.plot, whole);
    if (zoom) state.plot.setScale("x", zoom);
    if (!reset.isConnected) holder.append(reset);

    holder.querySelector("noscript")?.remove();
    holder.tabIndex = 0;
    holder.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key] * (event.shiftKey ? 24 : 1);
      if (!step) return;
      event.preventDefault();
      const { plot } = state;
      const [low, high] = plot.series[0].idxs;
      const index = Math.max(low, Math.min(high, (plot.cursor.idx ?? last - step) + step));
      plot.setCursor({ left: plot.valToPos(data[0][index], "x"), top: 0 });
    };
  }

  function update(all) {
    for (const element of document.querySelectorAll("[class*=c]")) {
      const late = element.getAttribute("class").match(/\bc(\d\d+)\b/);
      if (late) element.style.setProperty("--c", nthColour(Number(late[1])));
    }
    for (const [element, { plot }] of drawn) {
      if (!element.isConnected || !element.contains(plot.root)) {
        plot.destroy();
        drawn.delete(element);
      }
    }
    for (const element of document.querySelectorAll("[data-chart]")) {
      const json = element.querySelector("script").textContent;
      const state = drawn.get(element) ?? {};
      if (all || state.json !== json) {
        drawn.set(element, Object.assign(state, { json }));
        draw(element, state);
      }
    }
    for (const [element, { plot }] of drawn) {
      if (plot.width !== element.clientWidth) {
        plot.setSize({ width: element.clientWidth, height: plot.height });
      }
    }
  }

  document.addEventListener("click", ({ target }) => {
    if (!target.dataset.zoom) return;
    const element = document.querySelector("[data-chart=window]");
    const { plot, around } = drawn.get(element);
    plot.setScale("x", around(Number(target.dataset.zoom)));
    element.querySelector(".plot").focus();
  });
  document.addEventListener("patched", () => update(false));
  addEventListener("resize", () => update(false));
  dark.addEventListener("change", () => update(true));
  update(true);
})();
