"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const findings = data.rows.map((row) => Object.fromEntries(row.map((value, at) => [data.fields[at], value])));
const PAGE = 48;
const FILTERS = ["apart", "group", "column", "outcome", "kind"];
const CONTROLS = [...FILTERS, "sort", "search"];
const ORDERS = {
  "": (a, b) => b.gap - a.gap,
  smallest: (a, b) => a.size - b.size,
  largest: (a, b) => b.size - a.size,
  id: (a, b) => a.id - b.id,
};
const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");

// Strings become text nodes, never markup. Children that are absent are left out.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === ""));
  return node;
}

const paragraph = (className, ...children) => element("p", { className }, ...children);
const swatch = (colour) => element("span", { className: "swatch", style: `background: ${colour}` });
const colourOf = (model) => data.colours[model % data.colours.length];

function table(className, header, rows) {
  const line = (tag, cells) => element("tr", { className: cells.marked ? "dissent" : "" }, cells.map((cell) => element(tag, {}, cell)));
  return element("div", { className: "scrolls" }, element("table", { className }, line("th", header), rows.map((cells) => line("td", cells))));
}

// One finding

function arrows(angles) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 100 100");
  angles.forEach((angle, model) => {
    const arrow = svg.appendChild(document.createElementNS(namespace, "path"));
    arrow.setAttribute("d", "M49 99V52H45.5L50 42L54.5 52H51V99Z");
    arrow.setAttribute("transform", `rotate(${(-Number(angle) * 180) / Math.PI || 0} 50 99)`);
    arrow.setAttribute("fill", colourOf(model));
  });
  return svg;
}

function frame(src, alt, angles) {
  const image = element("img", { src, alt, onload: () => image.classList.toggle("smooth", image.naturalWidth > 64) });
  return element("div", { className: "frame" }, image, angles && arrows(angles));
}

const CAPTIONS = [data.seedWord, "finding", "change"];
const picture = (finding, at) => frame(finding.images[at], CAPTIONS[at], finding.angles?.[at]);
const panel = (caption, content) => element("figure", {}, element("figcaption", {}, caption), content);
const panels = (figures) => element("div", { className: "panels" }, figures);

function flipper(finding) {
  const stage = element("div", {});
  const flip = (chosen) => {
    stage.replaceChildren(picture(finding, chosen), chosen === 2 ? paragraph("muted", "Red rose, and blue fell.") : "");
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === chosen));
    stage.onclick = () => flip(chosen === 1 ? 0 : 1);
  };
  const buttons = finding.images.map((_, at) => element("button", { type: "button", onclick: () => flip(at) }, CAPTIONS[at]));
  flip(1);
  return element("div", { className: "flipper" }, element("div", { className: "chips" }, buttons), stage);
}

function masks([name, pictures, legend]) {
  return element("div", { className: data.boxes ? "masks boxes" : "masks" },
    panels(pictures.map(([caption, src]) => panel(caption, frame(src, caption)))),
    paragraph("legend", name ? `${name}:` : null, legend.map(([label, colour]) => element("span", {}, swatch(colour), label))));
}

function changes(finding, most) {
  const rows = finding.changes.slice(0, most);
  const more = finding.changed - rows.length;
  return table("changes", ["feature", "before", "after"], more ? [...rows, [`and ${count(more)} more`, "", ""]] : rows);
}

function wholeRows({ rows }) {
  const lines = data.columns.map((name, at) => Object.assign([name, ...rows.map((row) => row[at])], { marked: rows.some((row) => row[at] !== rows[0][at]) }));
  return table("changes", ["column", data.seedWord, "finding", "its twin"].slice(0, 1 + rows.length), lines);
}

function marked(pieces) {
  return element("p", { className: "text" }, ...pieces.map(([text, changed]) => changed ? element("mark", {}, text) : text));
}

function answers(finding, large) {
  const rows = data.models.map((name, at) => {
    const sure = finding.sure ? ` (${finding.sure[at]}%)` : "";
    const after = large && finding.top ? finding.top[at].map((text) => element("div", {}, text)) : finding.after[at] + sure;
    return Object.assign([[finding.angles && swatch(colourOf(at)), name], finding.before[at], after], { marked: name === finding.apart });
  });
  return table("answers", ["model", "on the seed", "on the finding"], rows);
}

function facts(finding, large) {
  return [
    finding.error && paragraph("warning", finding.error),
    !finding.loaded && !finding.error && paragraph("muted", "Only the run folder has this input."),
    paragraph("difference", finding.change),
    ...(finding.texts ?? []).map(marked),
    large && finding.rows ? wholeRows(finding) : finding.changes && changes(finding, large ? Infinity : 6),
    finding.difference && paragraph("difference", finding.difference),
    ...(finding.masks ?? []).map(masks),
    answers(finding, large),
    finding.twin && paragraph("difference", finding.twin),
    finding.outcome && paragraph("", `The label is ${finding.label}: ${finding.outcome}.`),
    paragraph("muted", `Gap ${finding.gapText}`, finding.outside ? ". It seems to lie outside the data." : null),
  ];
}

const origin = (finding) => finding.line ? `line ${finding.line} of the file` : `${data.seedWord} ${finding.seed}`;

function card(finding) {
  const address = { finding: finding.id };
  return element("article", { className: "card", onclick: (event) => { event.preventDefault(); go(address); } },
    element("h3", {}, element("a", { href: `#${changed(address)}` }, `#${finding.id}`), ` from ${origin(finding)}`),
    finding.images && !data.boxes && panels(finding.images.map((_, at) => panel(CAPTIONS[at], picture(finding, at)))),
    facts(finding, false));
}

function openLarge(finding) {
  // Not links, since the page is often sent on without its folder.
  const [seed, found] = finding.files.map((file) => element("code", {}, file));
  $("opened").replaceChildren(...[
    finding.images && flipper(finding),
    element("div", {},
      element("h3", {}, `#${finding.id} from ${origin(finding)}`),
      facts(finding, true),
      paragraph("muted", "In the run folder, the finding is ", found, " and its seed is ", seed, ".")),
  ].filter(Boolean));
  const at = matching.indexOf(finding);
  for (const [id, other] of [["previous", matching[at - 1]], ["next", matching[at + 1]]]) {
    $(id).onclick = () => other && go({ finding: other.id }, true);
  }
  if (!$("large").open) $("large").showModal();
}

// The gallery. The address holds its whole state, so Back, reload and links all work.

let state = new URLSearchParams();
let view = null;
let matching = [];
let shown = 0;

function changed(values) {
  const next = new URLSearchParams(state);
  for (const [key, value] of Object.entries(values)) value === "" ? next.delete(key) : next.set(key, value);
  return next;
}

function go(values, replace = false) {
  const hash = `#${changed(values).toString() || "sort="}`;
  if (replace) location.replace(location.href.split("#")[0] + hash);
  else location.hash = hash;
  follow();
}

const valuesOf = (finding, filter) => [finding[filter] ?? []].flat();

function passing(except) {
  const text = (state.get("search") ?? "").toLowerCase();
  const set = FILTERS.filter((filter) => filter !== except && state.get(filter));
  return findings.filter((f) => String(f.line ?? f.seed).toLowerCase().includes(text) && set.every((filter) => valuesOf(f, filter).includes(state.get(filter))));
}

// What each choice would show, given the other filters.
function choices(filter) {
  const counts = new Map(state.get(filter) ? [[state.get(filter), 0]] : []);
  for (const finding of data.fields.includes(filter) ? passing(filter) : []) {
    for (const value of valuesOf(finding, filter)) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
}

function showMore() {
  for (const finding of matching.slice(shown, Math.max(Number(state.get("shown")) || 0, PAGE))) {
    if (finding.outside && !matching[shown - 1]?.outside) $("gallery").append(element("h3", {}, "These seem to lie outside the data"));
    $("gallery").append(card(finding));
    shown += 1;
  }
  const colours = matching[0]?.images?.length > 2 && !data.boxes ? " In the change, red rose and blue fell." : "";
  $("status").textContent = `Showing ${count(shown)} of ${count(matching.length)}.${colours}`;
  $("more").hidden = shown === matching.length;
}

function drawGallery() {
  for (const filter of FILTERS) {
    const options = choices(filter).map(([value, n]) => new Option(`${value} (${count(n)})`, value));
    $(filter).replaceChildren(new Option("all", ""), ...options);
    $(filter).parentElement.hidden = !data.fields.includes(filter);
  }
  for (const id of CONTROLS) $(id).value = state.get(id) ?? "";
  const focused = $("groups").contains(document.activeElement) && document.activeElement.value;
  $("groups").replaceChildren(...choices("group").slice(0, 12).map(([value, n]) => {
    const ariaPressed = value === state.get("group");
    return element("button", { type: "button", value, ariaPressed, onclick: () => go({ group: ariaPressed ? "" : value, shown: "", section: "" }) }, `${value} (${count(n)})`);
  }));
  [...$("groups").children].find((button) => button.value === focused)?.focus();
  const order = ORDERS[$("sort").value];
  matching = passing().sort((a, b) => a.outside - b.outside || order(a, b));
  shown = 0;
  $("gallery").replaceChildren();
}

function follow() {
  state = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
  if (view !== (view = CONTROLS.map((id) => state.get(id) ?? "").join("\n"))) drawGallery();
  showMore();
  const finding = findings.find((own) => String(own.id) === state.get("finding"));
  if (finding) openLarge(finding);
  else $("large").close();
}

// In a notebook's frame, a plain link would leave for the notebook's own address.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    // The filters stay in the address.
    if (!findings.length) return (location.hash = link.hash);
    go({ section: link.hash.slice(1) });
    $(link.hash.slice(1)).scrollIntoView();
  };
}

if (findings.length) {
  for (const id of CONTROLS) $(id).oninput = () => go({ [id]: $(id).value, shown: "", section: "" }, id === "search");
  $("search").onkeydown = (event) => { if (event.key === "Enter") event.preventDefault(); };
  $("more").onclick = () => go({ shown: shown + PAGE, section: "" }, true);
  $("close").onclick = () => $("large").close();
  $("large").onclose = () => state.has("finding") && !$("large").open && go({ finding: "" }, true);
  $("large").onkeydown = (event) => event.altKey || $({ ArrowLeft: "previous", ArrowRight: "next" }[event.key])?.click();
  addEventListener("hashchange", follow);
  follow();
  // After Back or a reload, the browser itself returns to the reader's place.
  const isNew = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (isNew && location.hash.includes("=")) ($(state.get("section")) ?? $("findings")).scrollIntoView();
}
