"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const findings = data.rows.map(
  ([id, seed, dissenter, group, before, after, confidences, distance, gap, nearTie, files, difference, more, detail]) =>
    ({ id, seed, dissenter, group, before, after, confidences, distance, gap, nearTie, files, difference, ...more, detail }));
const PAGE = 48;
const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const size = (a, b) => a.distance[data.sizeBy] - b.distance[data.sizeBy] || a.distance[1] - b.distance[1];
const orders = {
  gap: (a, b) => b.gap - a.gap,
  smallest: size,
  largest: (a, b) => size(b, a),
  id: (a, b) => a.id - b.id,
};
const hasNearTies = findings.some((finding) => finding.nearTie);
let matching = [];
let shown = 0;

// Strings become text nodes, never markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function tableRow(tag, cells, className = "") {
  return element("tr", { className }, ...cells.map((cell) => element(tag, {}, cell)));
}

function tally(items, key) {
  const counts = new Map();
  for (const item of items) counts.set(key(item), (counts.get(key(item)) || 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

function arrows(angles) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 100 100");
  angles.forEach((angle, index) => {
    const arrow = document.createElementNS(namespace, "path");
    arrow.setAttribute("d", "M49 99V52H45.5L50 42L54.5 52H51V99Z");
    arrow.setAttribute("transform", `rotate(${(-Number(angle) * 180) / Math.PI} 50 99)`);
    arrow.setAttribute("fill", data.colours[index % data.colours.length]);
    svg.append(arrow);
  });
  return svg;
}

function image(src, className = "") {
  const node = element("img", { src, className, alt: "needs the run folder" });
  node.onload = () => node.classList.toggle("smooth", node.naturalWidth > 64);
  return node;
}

function panels(finding) {
  // Pictures beyond the page's size budget come from the run folder beside it.
  const [seed, found] = finding.files.map((file) => "./" + encodeURI(file));
  const layers = finding.detail
    ? finding.detail.images.map((source) => [image(source)])
    : [[image(seed)], [image(found)], [image(seed), image(found, "overlay")]];
  if (data.steering) [finding.before, finding.after].forEach((angles, at) => layers[at].push(arrows(angles)));
  const captions = [data.seedWord, "finding", "change"];
  return element("div", { className: "panels" }, ...layers.map((content, at) =>
    element("figure", {}, element("figcaption", {}, captions[at]), element("div", { className: "frame" }, ...content))));
}

function masks([name, pictures, legend]) {
  const figures = pictures.map(([caption, src]) => element("figure", {},
    element("figcaption", {}, caption), element("div", { className: "frame" }, element("img", { src, alt: caption }))));
  const keys = legend.map(([label, colour]) => element("span", {}, element("i", { style: `background: ${colour}` }), label));
  return element("div", { className: "masks" },
    element("div", { className: "panels" }, ...figures),
    element("p", { className: "legend" }, ...(name ? [`${name}:`] : []), ...keys));
}

function changes(finding) {
  const rows = finding.detail.changes.map((cells) => tableRow("td", cells));
  const more = (finding.detail.total ?? finding.distance[0]) - rows.length;
  if (more > 0) rows.push(tableRow("td", [`and ${count(more)} more`, "", ""], "muted"));
  return element("table", { className: "changes" }, tableRow("th", ["feature", "before", "after"]), ...rows);
}

function evidence(finding) {
  const detail = finding.detail;
  if (detail?.error) return element("p", { className: "warning" }, detail.error);
  if (detail?.changes && detail.images) return element("div", {}, panels(finding), changes(finding));
  if (detail?.changes) return changes(finding);
  if (detail || data.pictures) return panels(finding);
  return element("p", { className: "muted" }, `Compare ${finding.files.join(" with ")}.`);
}

function card(finding) {
  const answers = data.models.map((name, at) => {
    const confidence = finding.confidences ? ` (${Math.round(100 * finding.confidences[at])}%)` : "";
    const label = element("span", {}, name);
    if (data.steering) label.style.color = data.colours[at % data.colours.length];
    return tableRow("td", [label, finding.before[at], finding.after[at] + confidence], at === finding.dissenter ? "dissent" : "");
  });
  const [changed, total, largest] = finding.distance;
  const facts = finding.transform ? finding.transform : data.sizeBy ? `${count(changed)} values changed, by at most ${count(largest)} each and ${count(total)} in all` : `${count(changed)} changed`;
  return element("article", { className: "card" },
    element("p", {}, element("b", {}, `#${finding.id}`), ` from ${data.seedWord} ${finding.seed}`),
    ...(finding.outcome ? [element("p", {}, `${finding.outcome.replace("_", " ")}; the label is ${finding.label}`)] : []),
    evidence(finding),
    ...(finding.difference ? [element("p", { className: "difference" }, finding.difference)] : []),
    ...(finding.detail?.masks ?? []).map(masks),
    element("table", {}, tableRow("th", ["model", "on the seed", "on the finding"]), ...answers),
    ...(finding.detail?.twin ? [element("p", { className: "difference" }, finding.detail.twin)] : []),
    element("p", { className: "muted" }, `${facts} · gap ${finding.gap} · ${finding.files[1]}`));
}

function heading(finding) {
  if (finding.outside) return "Outside the data, by a heuristic";
  if (!hasNearTies || $("sort").value !== "gap") return "";
  return finding.nearTie ? "Near ties" : "Confident differences";
}

function showMore() {
  for (const finding of matching.slice(shown, shown + PAGE)) {
    if (heading(finding) && heading(finding) !== (shown && heading(matching[shown - 1]))) {
      $("gallery").append(element("h3", {}, heading(finding)));
    }
    $("gallery").append(card(finding));
    shown += 1;
  }
  $("status").textContent = `Showing ${count(shown)} of ${count(matching.length)}.` +
    (findings.some((f) => f.detail?.images) ? " In the change, red rose and blue fell." : "");
  $("more").hidden = shown === matching.length;
}

function refresh() {
  const [dissenter, group, column, outcome, kind] = ["dissenter", "group", "column", "outcome", "kind"].map((id) => $(id).value);
  const text = $("search").value.toLowerCase();
  matching = findings.filter((f) =>
    (!dissenter || String(f.dissenter) === dissenter) && (!group || f.group === group) &&
    (!column || f.columns.includes(column)) && (!outcome || f.outcome === outcome) && (!kind || String(f.nearTie) === kind) && f.seed.toLowerCase().includes(text));
  matching.sort((a, b) => a.outside - b.outside || orders[$("sort").value](a, b));
  shown = 0;
  $("gallery").replaceChildren();
  showMore();
}

function fill(id, options) {
  $(id).append(new Option("all", ""), ...options.map(([label, value]) => new Option(label, value)));
  $(id).parentElement.hidden = !options.length;
}

const dissenting = findings.filter((f) => f.dissenter !== null);
const grouped = findings.filter((f) => f.group);
fill("dissenter", tally(dissenting, (f) => f.dissenter).map(([at, n]) => [`${data.models[at]} (${count(n)})`, at]));
fill("group", tally(grouped, (f) => f.group).map(([group, n]) => [`${group} (${count(n)})`, group]));
fill("column", tally(findings.flatMap((f) => f.columns), (name) => name).map(([name, n]) => [`${name} (${count(n)})`, name]));
fill("outcome", tally(findings.filter((f) => f.outcome), (f) => f.outcome).map(([own, n]) => [`${own.replace("_", " ")} (${count(n)})`, own]));
$("kind").parentElement.hidden = !hasNearTies;
for (const [key, n] of tally(grouped, (f) => JSON.stringify([f.dissenter, f.group])).slice(0, 12)) {
  const [dissenter, group] = JSON.parse(key);
  const onclick = () => {
    $("dissenter").value = dissenter ?? "";
    $("group").value = group;
    refresh();
  };
  const who = dissenter === null ? "" : `${data.models[dissenter]}: `;
  $("groups").append(element("button", { type: "button", onclick }, `${who}${group} (${count(n)})`));
}
for (const id of ["dissenter", "group", "column", "outcome", "kind", "sort", "search"]) $(id).oninput = refresh;
$("more").onclick = showMore;
refresh();
