// Keeps the page current: when something that it shows changes, fetch it again and patch it.
"use strict";

(() => {
  const { events, topics } = document.body.dataset;
  if (!events) return;
  const shown = new Set(topics.split(" "));
  const light = document.getElementById("connection");
  const RETRY_MS = 3000;
  const PENDING_MS = 500;
  let source, retry, fetching, stale;

  // Nodes are changed in place, so that focus, selection, scrolling and open details survive.
  function patch(old, fresh) {
    if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    if (old.hasAttribute("data-own") && fresh.hasAttribute("data-own")) return;
    for (const { name } of [...old.attributes]) {
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    const children = [...fresh.childNodes];
    children.forEach((child, index) => {
      const twin = child.id && [...old.children].find((each) => each.id === child.id);
      const there = old.childNodes[index];
      if (twin && twin !== there) old.insertBefore(twin, there);
      if (twin) patch(twin, child);
      else if (!there || there.id || child.id) old.insertBefore(child, there ?? null);
      else patch(there, child);
    });
    while (old.childNodes.length > children.length) old.lastChild.remove();
  }

  async function refresh() {
    stale = true;
    if (fetching) return;
    fetching = true;
    try {
      while (stale) {
        stale = false;
        const response = await fetch(location.href);
        if (!response.ok) throw new Error(response.statusText);
        const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
        // A notice that the figures are being worked out must not replace those on show.
        if (fresh.body.dataset.events) {
          patch(document.getElementById("live"), fresh.getElementById("live"));
          document.dispatchEvent(new Event("patched"));
        }
        if (response.status === 202) {
          say("Updating", "");
          await new Promise((resolve) => setTimeout(resolve, PENDING_MS));
          stale = true;
        }
      }
      // A demo, a replay or a stopped daemon's file is kept current too, but must not look live.
      if ("running" in document.getElementById("live").dataset) say("Live", "on");
      else say("Not live", "idle");
    } catch {
      lost();
    } finally {
      fetching = false;
    }
  }

  function say(text, kind) {
    if (light.textContent !== text) light.textContent = text;
    light.className = kind;
  }

  function lost() {
    source.close();
    say("Reconnecting", "");
    // What only a live page can vouch for. The next patch puts it back.
    for (const each of document.querySelectorAll("[data-if-lost]")) {
      each.textContent = each.dataset.ifLost;
    }
    clearTimeout(retry);
    retry = setTimeout(connect, RETRY_MS);
  }

  // A browser allows six connections to a host, so a hidden tab gives its own up.
  function connect() {
    clearTimeout(retry);
    source?.close();
    if (document.hidden) return;
    source = new EventSource(events);
    source.addEventListener("error", lost);
    source.addEventListener("change", ({ data }) => {
      if (JSON.parse(data).topics.some((topic) => shown.has(topic))) refresh();
    });
  }

  document.addEventListener("visibilitychange", connect);
  connect();
})();
