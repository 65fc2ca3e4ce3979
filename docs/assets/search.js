// Find the troubleshooting entry for a pasted message, and list it above the theme's results.
// The theme's search reads quotes, dashes and colons as operators, and a real message also holds
// the reader's own names. So this compares pairs of neighbouring words, and rare pairs count most.

(() => {
  const SITE = new URL("..", document.currentScript.src);
  const MOST_MATCHES = 3;
  const FINDING = /(?:warn|fail|unknown) {2,}(.+)\n(?: +fix: .+\n)? +see: kubeguides docs (\S+)/g;
  const IN_EVERY_AWS_ERROR = /An error occurred|when calling the/g;

  // An error code such as AccessDenied counts as its words.
  function pairsIn(text) {
    const words = text.replace(IN_EVERY_AWS_ERROR, "").replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase().match(/[a-z]+/g) ?? [];
    return new Set(words.slice(1).map((word, index) => `${words[index]} ${word}`));
  }

  function codesIn(text) {
    return [...new Set(text.match(/\b(?:[A-Z][a-z]+){2,}\b/g))];
  }

  async function loadEntries() {
    const { docs } = await (await fetch(new URL("search/search_index.json", SITE))).json();
    const parse = (html) => new DOMParser().parseFromString(html, "text/html").body;
    // An entry also answers to the findings that the guides' recorded output shows for it.
    const printed = docs
      .filter(({ text }) => text.includes("see: kubeguides docs"))
      .flatMap(({ text }) => [...parse(text).textContent.matchAll(FINDING)]);
    return docs.flatMap(({ location, title, text }) => {
      const [, guide, anchor] = location.match(/^guides\/(.+)\/troubleshooting\/#(.+)/) ?? [];
      if (!guide) return [];
      const body = parse(text);
      const name = parse(title).textContent;
      const id = `${guide}.${anchor}`;
      const findings = printed.filter((each) => each[2] === id).map((each) => each[1]);
      const quoted = [name, ...[...body.querySelectorAll("code")].map((code) => code.textContent), ...findings];
      const quotes = quoted.map((quote) => ({ quote, pairs: pairsIn(quote), codes: codesIn(quote) }));
      return { location, name, id, quotes, pairs: pairsIn([name, body.textContent, ...findings].join(" ")) };
    });
  }

  function matches(entries, query) {
    const named = entries.filter(({ id }) => query.split(/\s+/).includes(id));
    if (named.length) return named;
    const asked = [...pairsIn(query)];
    const codes = codesIn(query);
    if (asked.length < 2 && !codes.length) return [];
    const rarity = (holds) => 1 / Math.sqrt(entries.filter(holds).length);
    const weights = new Map(asked.map((pair) => [pair, rarity(({ pairs }) => pairs.has(pair))]));
    const shared = ({ pairs }) => asked.filter((pair) => pairs.has(pair));
    const weight = (text) => shared(text).reduce((sum, pair) => sum + weights.get(pair), 0);
    const enough = (quote) => shared(quote).length >= Math.max(1, Math.min(3, asked.length, quote.pairs.size));
    // A quote fits better the more of it was pasted. With another error code, it is another message.
    const fit = (quote) =>
      weight(quote) * (1 + shared(quote).length / (quote.pairs.size || 1)) * (quote.codes.every((code) => codes.includes(code)) ? 1 : 0.3);
    const quotesCode = (code) => ({ quotes }) => quotes.some((quote) => quote.codes.includes(code));
    const codeWeight = (entry) =>
      codes.filter((code) => quotesCode(code)(entry)).reduce((sum, code) => sum + rarity(quotesCode(code)), 0);
    const ranked = entries
      .filter(({ quotes }) => quotes.some(enough))
      .map((entry) => {
        const best = entry.quotes.reduce((a, b) => (fit(b) > fit(a) ? b : a));
        return { ...entry, quote: best.quote, score: fit(best) + weight(entry) / 2 + 4 * codeWeight(entry) };
      })
      .sort((a, b) => b.score - a.score);
    return ranked.filter(({ score }) => score > ranked[0].score / 3).slice(0, MOST_MATCHES);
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
