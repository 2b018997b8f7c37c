// Sphinx cuts each search summary from a page's plain text, in which formulas are LaTeX source.
// Replace each inline formula with one private-use character while the summary is cut, so that no
// formula is split, and then typeset the ones that remain.
(() => {
  const FIRST_PLACEHOLDER = 0xe000;
  const PLACEHOLDER = /([\ue000-\uf8ff])/;
  const makePlainSummary = Search.makeSearchSummary;

  async function typesetFormula(element, latex) {
    await MathJax.startup.promise; // also waits until Sphinx has highlighted the search terms
    element.textContent = latex;
    await MathJax.typesetPromise([element]);
  }

  Search.makeSearchSummary = (html, keywords, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const element of page.querySelectorAll(".onlyprint, .launch, .bd-header-article")) {
      element.remove();
    }
    for (const displayFormula of page.querySelectorAll("div.math")) {
      displayFormula.textContent = " … ";
    }
    const formulas = new Map();
    for (const element of page.querySelectorAll("span.math")) {
      const placeholder = String.fromCharCode(FIRST_PLACEHOLDER + formulas.size);
      formulas.set(placeholder, element.textContent);
      element.textContent = placeholder;
    }

    const summary = makePlainSummary(page.documentElement.outerHTML, keywords, anchor);
    if (!summary) return summary;
    const nodes = summary.textContent.split(PLACEHOLDER).map((part) => {
      if (!formulas.has(part)) return part;
      const element = document.createElement("span");
      element.className = "math";
      typesetFormula(element, formulas.get(part));
      return element;
    });
    summary.replaceChildren(...nodes);
    return summary;
  };
})();
