// A published site has no server to search it, so this filters a page that lists every row.
"use strict";

(async () => {
  const form = document.querySelector("form[data-all]");
  const query = new URLSearchParams(location.search);
  if (!form || !query.size) return;
  for (const field of form.elements) {
    if (query.has(field.name)) field.value = query.get(field.name);
  }
  const table = document.getElementById("rows");
  const count = document.getElementById("count");
  if (!table) return;

  let all;
  try {
    const response = await fetch(form.dataset.all);
    if (!response.ok) throw new Error(response.statusText);
    all = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    count.textContent = "Searching needs these files on a web server. This is the whole list.";
    return;
  }

  const words = form.elements.q.value.toLowerCase().split(/\s+/);
  const order = { next: ["due", 1], best: ["score", -1], worst: ["score", 1] }[query.get("order")];
  const rows = [...all.querySelectorAll("#rows tbody tr")].filter(({ dataset: row }) => {
    const text = row.text.toLowerCase();
    return (
      words.every((word) => text.includes(word)) &&
      ["status", "model"].every((name) => !query.get(name) || query.get(name) === row[name]) &&
      (!order || order[0] in row)
    );
  });
  if (order) rows.sort((a, b) => order[1] * (a.dataset[order[0]] - b.dataset[order[0]]));

  const AT_ONCE = 100;
  const more = document.createElement("button");
  more.textContent = "Show more";
  more.onclick = () => {
    table.tBodies[0].append(...rows.splice(0, AT_ONCE));
    more.hidden = !rows.length;
  };
  count.textContent = `${rows.length.toLocaleString("en")} found`;
  document.getElementById("pager")?.remove();
  table.tBodies[0].replaceChildren();
  table.after(more);
  more.onclick();
})();
