"""Shows a race's figures, `{workload: {engine: {measure: value}}}`, as Markdown tables and as a chart."""

import textwrap

OURS = ("branchwise", "vm")


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}" if seconds / size < 999.5 else f"1,000 {unit}"


MEASURES = {
    "warm": ("Time of a call", duration),
    "first": ("First call", duration),
    "peak": ("Peak memory", lambda size: f"{size / 1e6:,.0f} MB"),
}


def lead(row, measure):
    """Return the best peer, and how many times better branchwise does."""
    peers = {engine: figures[measure] for engine, figures in row.items() if engine not in OURS}
    if not peers or "branchwise" not in row:
        return None
    best = min(peers, key=peers.get)
    return best, peers[best] / row["branchwise"][measure]


def _engines(table):
    return list(dict.fromkeys(engine for row in table.values() for engine in row))


def tables(table):
    engines, blocks = _engines(table), []
    for measure, (title, show) in MEASURES.items():
        extra = ["Best peer ÷ ours"] if measure == "warm" else []
        rows = [[title, *engines, *extra], ["---"] + ["---:"] * (len(engines) + len(extra))]
        for name, row in table.items():
            cells = [show(row[engine][measure]) if engine in row else "" for engine in engines]
            if extra:
                found = lead(row, measure)
                cells.append(f"{found[1]:.2f} ({found[0]})" if found else "")
            rows.append([f"`{name}`", *cells])
        blocks.append(_markdown(rows))
    return "\n\n".join([*blocks, summary(table)])


def summary(table):
    """Return the table of the manual: our figures beside those of the fastest peer."""
    heading = ["Workload", "Ours", "No compiler", "Fastest peer", "Peer ÷ ours", "First call", "Peak memory"]
    rows = [heading, ["---"] + ["---:"] * (len(heading) - 1)]
    for name, row in table.items():
        if found := lead(row, "warm"):
            ours, (peer, ratio) = row["branchwise"], found
            without = duration(row["vm"]["warm"]) if "vm" in row else ""
            times = [
                duration(ours["warm"]),
                without,
                f"{duration(row[peer]['warm'])} ({peer})",
                f"{ratio:.2f}",
            ]
            rows.append([f"`{name}`", *times, duration(ours["first"]), MEASURES["peak"][1](ours["peak"])])
    return _markdown(rows)


def _markdown(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(table, caption, path):
    """Plot each peer's figure as a multiple of ours. A mark left of the line is a loss."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter, NullFormatter

    table = {name: row for name, row in table.items() if "branchwise" in row}
    figure = Figure(figsize=(11, 1.9 + 0.27 * len(table)), layout="constrained")
    panels = figure.subplots(1, len(MEASURES), sharey=True, width_ratios=[3, 2, 2])
    peers = [engine for engine in _engines(table) if engine not in OURS]
    for panel, (measure, (title, _)) in zip(panels, MEASURES.items(), strict=True):
        for engine, marker in zip(peers, "osD^v<>", strict=False):
            points = [
                (row[engine][measure] / row["branchwise"][measure], position)
                for position, row in enumerate(table.values())
                if engine in row
            ]
            panel.scatter(*zip(*points, strict=True), marker=marker, s=28, label=engine, zorder=3)
        panel.set_xscale("log")
        left = min(panel.get_xlim()[0], 0.5)
        panel.set_xlim(left=left)
        panel.axvspan(left, 1, color="tab:red", alpha=0.07)
        panel.axvline(1, color="black", linewidth=1)
        panel.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.25)
        panel.set_title(f"{title} ÷ branchwise's", fontsize=11)
    panels[0].set_yticks(range(len(table)), list(table))
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    figure.supxlabel(textwrap.fill(f"In the shaded part, the peer wins. {caption}", 150), fontsize=8)
    figure.savefig(path, metadata={"Date": None} if str(path).endswith(".svg") else None)
