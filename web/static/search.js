// A published site has no server to search it, so this filters a page that lists every row.
"use strict";

(async () => {
  const form = document.querySelector("form[data-all]");
  const table = document.getElementById("rows");
  const count = document.getElementById("count");
  if (!form || !table) return;
  const given = [...new URLSearchParams(location.search)].filter(
    ([name, value]) => value && form.dataset.parameters.split(" ").includes(name),
  );
  if (!given.length) return;
  const query = Object.fromEntries(given);
  for (const field of form.elements) field.value = query[field.name] ?? field.value;

  let all;
  try {
    const response = await fetch(form.dataset.all);
    if (!response.ok) throw new Error(response.statusText);
    all = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    count.textContent = "Searching needs these files on a web server. This is the whole list.";
    return;
  }

  const { q = "", after, order = after ? "id" : "newest", ...filters } = query;
  if (form.elements.board && ["best", "worst"].includes(order)) filters.board ??= "closed";
  const words = (q.toLowerCase().match(new RegExp(form.dataset.word, "g")) ?? []).map((word) =>
    word.replace(/^\.+|\.+$/g, ""),
  );
  const place = (row) => row.getAttribute(`data-by-${order}`);
  const rows = [...all.querySelectorAll("#rows tbody tr")].filter((row) => {
    const text = row.dataset.text.toLowerCase();
    return (
      place(row) !== null &&
      Number(row.dataset.id) > Number(after ?? 0) &&
      words.every((word) => text.includes(word)) &&
      Object.entries(filters).every(([name, value]) => row.dataset[name] === value)
    );
  });
  rows.sort((a, b) => place(a) - place(b));

  // The history entry keeps how much was shown and where the reader was, for the Back button.
  const step = Number(form.dataset.pageSize);
  const body = table.tBodies[0];
  const more = document.createElement("button");
  const show = (number) => {
    body.append(...rows.slice(body.rows.length, number));
    more.hidden = number >= rows.length;
  };
  const remember = () => history.replaceState({ shown: body.rows.length, top: scrollY }, "");
  more.textContent = "Show more";
  more.onclick = () => show(body.rows.length + step);
  count.textContent = `${rows.length.toLocaleString("en")} found`;
  document.getElementById("pager")?.remove();
  body.replaceChildren();
  table.after(more);
  show(history.state?.shown ?? step);
  if (history.state) scrollTo(0, history.state.top);
  for (const event of ["click", "scrollend"]) document.addEventListener(event, remember);
})();
