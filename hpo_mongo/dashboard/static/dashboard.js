// Draws the figures and keeps a page up to date. Stored text reaches the page only as the server's escaped HTML,
// as textContent, or as figure text that the server has escaped.
"use strict";
(() => {
  const REFRESH_MS = 2000;
  const REDRAW_RUNNING_MS = 15000;
  const FIRST_FIGURES = ["history", "timeline", "curves", "pareto"];
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const one = (selector, within = document) => within.querySelector(selector);
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const shown = new Map();
  const contentOf = (name) => shown.get(one(`[data-panel="${name}"]`));
  let drawn = { revision: null, at: 0 };
  let pair = [];

  // A file on disk may have no storage.
  const remembered = (action) => { try { return action(localStorage); } catch { return null; } };
  const theme = remembered((storage) => storage.getItem("hpo-theme"));
  if (theme) root.dataset.theme = theme;

  function themed(layout, panel) {
    const card = getComputedStyle(panel);
    const muted = getComputedStyle(one(".note", panel)).color;
    const result = structuredClone(layout);
    for (const [name, axis] of Object.entries(result)) {
      if (/^[xy]axis\d*$/.test(name)) axis.gridcolor = card.borderTopColor;
    }
    for (const label of (result.annotations ?? []).filter((it) => it.bgcolor)) {
      label.bgcolor = card.backgroundColor.replace("rgb(", "rgba(").replace(")", ", 0.75)");
      label.font.color = card.color;
    }
    return Object.assign(result, {
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { color: muted, family: card.fontFamily, size: 12 },
      hoverlabel: { bgcolor: card.backgroundColor, bordercolor: muted, font: { color: card.color } },
      modebar: { bgcolor: "rgba(0,0,0,0)", color: muted, activecolor: card.color },
      uirevision: panel.dataset.panel === "contour" ? pair.join() + "." : "kept",
    });
  }

  async function plot(panel) {
    const { figure } = shown.get(panel);
    const element = one(".plot", panel);
    if (!figure) return;
    const isNew = !element.on;
    const config = { displaylogo: false, modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]] };
    await Plotly.react(element, figure.data, themed(figure.layout, panel), config);
    if (!isNew) return;
    new ResizeObserver(() => {
      if (element.clientWidth && element.clientWidth !== one("svg", element).clientWidth) Plotly.Plots.resize(element);
    }).observe(element);
    element.on("plotly_click", ({ points: [point] }) => {
      const prefix = one(".panels").dataset.trial;
      if (prefix && point.customdata != null) location.href = prefix + encodeURIComponent(point.customdata);
    });
  }

  function offerAxes(panel, { labels, pair: current }) {
    const holder = one(".axes", panel);
    if (!current || !one("[data-figures]") || holder.contains(document.activeElement)) return;
    holder.replaceChildren(...current.map((chosen, i) => {
      const select = document.createElement("select");
      select.ariaLabel = i ? "Vertical axis" : "Horizontal axis";
      select.append(...labels.map((label) => new Option(label, label, false, label === chosen)));
      select.onchange = () => {
        pair = all("select", holder).map((it) => it.value);
        load(["contour"]).catch(complain);
      };
      return select;
    }));
  }

  async function show(contents) {
    const panels = Object.entries(contents).map(([name, content]) => [one(`[data-panel="${name}"]`), content]);
    for (const [panel, content] of panels.filter(([panel]) => panel)) {
      shown.set(panel, content);
      const isSaidAlready = panel.dataset.panel !== "history" && content.empty === contentOf("history")?.empty;
      panel.hidden = !content.figure && ("optional" in panel.dataset || isSaidAlready);
      Object.assign(one(".note", panel), { textContent: content.empty ?? "", hidden: !!content.figure });
      one(".plot", panel).hidden = !content.figure;
      offerAxes(panel, content);
    }
    for (const [panel] of panels.filter(([panel]) => panel)) {
      await plot(panel);
      await pause(0);
    }
  }

  const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

  async function get(url) {
    const response = await fetch(url).catch(() => { throw new Error("The dashboard's server does not answer."); });
    if (response.ok) return response;
    throw new Error(one("#reason", await parse(response))?.textContent ?? response.statusText);
  }

  async function load(names) {
    const query = new URLSearchParams([...names.map((name) => ["name", name]), ...pair.map((it) => ["axis", it])]);
    const answer = await (await get(`${one("[data-figures]").dataset.figures}&${query}`)).json();
    await show(answer.panels);
    return answer.revision;
  }

  async function draw() {
    if (one("#figures")) return show(JSON.parse(one("#figures").textContent));
    if (!one("[data-figures]")) return;
    const live = one("#live").dataset;
    const moving = "running" in live && Date.now() - drawn.at > REDRAW_RUNNING_MS;
    if (live.revision === drawn.revision && !moving) return;
    const revision = await load(FIRST_FIGURES);
    await load(all("[data-panel]").map((it) => it.dataset.panel).filter((name) => !FIRST_FIGURES.includes(name)));
    drawn = { revision, at: Date.now() };
  }

  function complain(error) {
    Object.assign(one("#offline"), { hidden: false, textContent: `${error.message} What is shown may be out of date.` });
  }

  let lastSeen = null;
  async function refresh() {
    const live = one("#live");
    const fresh = one("#live", await parse(await get(location.href)));
    if (!live) return location.reload();
    if (fresh.outerHTML !== lastSeen && getSelection().isCollapsed) {
      lastSeen = fresh.outerHTML;
      const scrolled = all(".scroll, .chips, pre", live).map((it) => [it.scrollLeft, it.scrollTop]);
      live.replaceWith(fresh);
      all(".scroll, .chips, pre", fresh).forEach((it, i) => it.scrollTo(...(scrolled[i] ?? [0, 0])));
    }
    one("#offline").hidden = true;
    await draw();
  }

  async function keepFresh() {
    // A page that is slow to make is asked for less often.
    for (let spent = 0; ; ) {
      await pause(Math.max(REFRESH_MS, 4 * spent));
      if (document.hidden) continue;
      const started = Date.now();
      await refresh().catch((error) => one("#live") && complain(error));
      spent = Math.min(Date.now() - started, 5000);
    }
  }

  function sortBy(button) {
    const table = button.closest("table");
    const column = button.closest("th").cellIndex;
    const sign = button.dataset.order === "up" ? -1 : 1;
    for (const other of all("[data-order]", table)) delete other.dataset.order;
    button.dataset.order = sign > 0 ? "up" : "down";
    const value = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent;
    const compare = (a, b) => (!a || !b ? !a - !b : sign * (Number.isNaN(a - b) ? a.localeCompare(b) : a - b));
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => compare(value(a), value(b))));
  }

  const repaint = () => [...shown.keys()].forEach(plot);

  document.addEventListener("DOMContentLoaded", async () => {
    one("#theme").onclick = () => {
      const isDark = root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches;
      root.dataset.theme = isDark ? "light" : "dark";
      remembered((storage) => storage.setItem("hpo-theme", root.dataset.theme));
      repaint();
    };
    prefersDark.onchange = repaint;
    for (const button of all("[data-sortable] th button")) button.onclick = () => sortBy(button);
    await draw().catch(complain);
    root.dataset.ready = "";
    if (one("#live, #failure")) keepFresh();
  });
})();
