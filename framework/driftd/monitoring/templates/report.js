"use strict";
const BLUE = "#2563eb", ORANGE = "#ea580c", GREY = "#94a3b8", RED = "#dc2626";
const ROWS = 25;

function draw(element, {traces, ticks, timed, fromZero}) {
  const axis = {gridcolor: GREY + "44", zeroline: false, automargin: true};
  Plotly.react(element, traces, {
    xaxis: {...axis, type: timed ? "date" : "linear"},
    yaxis: {...axis, rangemode: fromZero ? "tozero" : "normal"},
    shapes: ticks.map((x) => ({type: "line", x0: at(x, timed), x1: at(x, timed), yref: "paper", y0: 0, y1: 1,
      line: {color: RED, width: 1}})),
    margin: {l: 10, r: 10, t: 10, b: 10},
    paper_bgcolor: "transparent", plot_bgcolor: "transparent", font: {color: getComputedStyle(document.body).color},
    showlegend: false,
  }, {responsive: true, displayModeBar: false});
}

// Plotly would show a number of milliseconds in the reader's zone, and shows a text as it is.
function at(place, timed) {
  return timed && place !== null ? new Date(place).toISOString().slice(0, -1) : place;
}

function placed({traces, ...figure}) {
  return {...figure, traces: traces.map((trace) => ({...trace, x: trace.x.map((x) => at(x, figure.timed))}))};
}

function band(name, x, prediction, lower, upper, colour) {
  return [
    {name: "lower", x, y: lower, mode: "lines", line: {width: 0}},
    {name: "upper", x, y: upper, mode: "lines", line: {width: 0}, fill: "tonexty", fillcolor: colour + "33"},
    {name, x, y: prediction, mode: x.length > 1 ? "lines" : "markers", line: {color: colour}},
  ];
}

const {keys, forecasts, incidents, timed, classify, first} = JSON.parse(document.getElementById("keys").textContent);

function showKey(number) {
  const key = keys[number], across = (times) => times.map((time) => (timed ? 1000 * time : time));
  const [times, label, ...said] = key.course;
  const traces = band(classify ? "chance of the true class" : "prediction", across(times), ...said, BLUE);
  if (!classify) traces.push({name: "label", x: across(times), y: label, mode: "markers", marker: {color: GREY, size: 4}});
  if (number in forecasts) traces.push(...band("forecast", across(forecasts[number][0]), ...forecasts[number].slice(1), ORANGE));
  const ticks = across((incidents[number] ?? []).filter((time) => time >= times[0]));
  document.getElementById("key-name").textContent = key.name;
  draw(document.getElementById("key-chart"), placed({traces, ticks, timed, fromZero: classify}));
}

function listKeys() {
  const wanted = document.getElementById("search").value.toLowerCase(), order = document.getElementById("order").value;
  const found = [...keys.keys()].filter((number) => keys[number].name.toLowerCase().includes(wanted));
  found.sort((a, b) => (keys[b].figures[order] ?? -1) - (keys[a].figures[order] ?? -1));
  const rows = document.getElementById("key-rows");
  rows.replaceChildren();
  for (const number of found.slice(0, ROWS)) {
    const row = rows.insertRow(), button = row.insertCell().appendChild(document.createElement("button"));
    button.textContent = keys[number].name;
    button.addEventListener("click", () => showKey(number));
    for (const figure of keys[number].figures) row.insertCell().textContent = figure ?? "–";
  }
  document.getElementById("found").textContent = `${Math.min(found.length, ROWS)} of ${found.length} keys`;
}

for (const element of document.querySelectorAll("[data-figure]")) draw(element, placed(JSON.parse(element.dataset.figure)));
if (keys.length) showKey(first);
if (document.getElementById("search")) {
  for (const id of ["search", "order"]) document.getElementById(id).addEventListener("input", listKeys);
  listKeys();
}
