// Find the troubleshooting entry for a pasted message, and list it above the theme's results.
// The theme's search reads quotes, dashes and colons as operators, and a real message also holds
// the reader's own names. So this compares pairs of neighbouring words, and rare pairs count most.

(() => {
  const SITE = new URL("..", document.currentScript.src);
  const MOST_MATCHES = 3;

  // An error code such as AccessDenied counts as its words.
  function pairsIn(text) {
    const words = text.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase().match(/[a-z]+/g) ?? [];
    return new Set(words.slice(1).map((word, index) => `${words[index]} ${word}`));
  }

  async function loadEntries() {
    const { docs } = await (await fetch(new URL("search/search_index.json", SITE))).json();
    const parse = (html) => new DOMParser().parseFromString(html, "text/html").body;
    return docs.flatMap(({ location, title, text }) => {
      const [, guide, anchor] = location.match(/^guides\/(.+)\/troubleshooting\/#(.+)/) ?? [];
      if (!guide) return [];
      const body = parse(text);
      const name = parse(title).textContent;
      const quoted = [name, ...[...body.querySelectorAll("code")].map((code) => code.textContent)];
      const quotes = quoted.map((quote) => ({ quote, pairs: pairsIn(quote) }));
      return { location, name, id: `${guide}.${anchor}`, quotes, pairs: pairsIn(`${name} ${body.textContent}`) };
    });
  }

  function matches(entries, query) {
    const named = entries.filter(({ id }) => query.split(/\s+/).includes(id));
    if (named.length) return named;
    const asked = [...pairsIn(query)];
    const rarity = new Map(asked.map((pair) => [pair, 1 / Math.sqrt(entries.filter(({ pairs }) => pairs.has(pair)).length)]));
    const shared = (pairs) => asked.filter((pair) => pairs.has(pair));
    const weight = (pairs) => shared(pairs).reduce((sum, pair) => sum + rarity.get(pair), 0);
    // A quoted message counts for more than prose, and the more so the more of it was pasted.
    const fit = ({ pairs }) => weight(pairs) * (1 + shared(pairs).length / (pairs.size || 1));
    const enough = ({ pairs }) => shared(pairs).length >= Math.max(1, Math.min(3, asked.length, pairs.size));
    const ranked = entries
      .filter(({ quotes }) => quotes.some(enough))
      .map((entry) => {
        const best = entry.quotes.reduce((a, b) => (fit(b) > fit(a) ? b : a));
        return { ...entry, quote: best.quote, score: fit(best) + weight(entry.pairs) / 2 };
      })
      .sort((a, b) => b.score - a.score);
    return ranked.filter(({ score }) => score > ranked[0].score / 2).slice(0, MOST_MATCHES);
  }

  function link({ location, name, id, quote = "" }) {
    const made = Object.assign(document.createElement("a"), { href: new URL(location, SITE), className: "kg-match" });
    for (const [tag, textContent] of [["small", `Troubleshooting: ${id}`], ["strong", name], ["code", quote === name ? "" : quote]]) {
      made.append(Object.assign(document.createElement(tag), { textContent }));
    }
    return made;
  }

  // Zensical brings a search of its own, without these elements.
  const input = document.querySelector(".md-search__input");
  if (input) {
    const list = Object.assign(document.createElement("div"), { className: "kg-matches" });
    document.querySelector(".md-search-result").prepend(list);
    input.placeholder = "Search or paste an error";
    let entries;
    input.addEventListener("input", async () => {
      list.replaceChildren(...matches(await (entries ??= loadEntries()), input.value).map(link));
    });
    input.form.addEventListener("reset", () => list.replaceChildren());
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !list.firstChild) return;
      event.preventDefault();
      event.stopPropagation();
      list.firstChild.click();
    });
  }
})();
