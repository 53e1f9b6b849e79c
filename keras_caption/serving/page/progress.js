import { $, counted, number, setText } from "./dom.js";

/** The folder's counts, and all that has gone wrong with it. */
export function drawProgress({ summary, ids, captionedAtListing, hasGaps }, failure) {
  setText($("#problem"), failure ?? (summary?.problem && `Captioning has stopped. ${summary.problem}`));
  if (!summary) return;
  const { total, reviewed, skipped, unreadable, captioned, overwritten, replaced, missing, first_missing } = summary;
  const counts = [
    `${number(reviewed)} of ${number(total)} reviewed`,
    skipped && `${number(skipped)} skipped`,
    unreadable && `${number(unreadable)} unreadable`,
    ids.length !== total && `${number(ids.length)} listed`,
  ];
  setText($("#counts"), counts.filter(Boolean).join(" · "));
  $("#captioning").hidden = captioned === total;
  setText($("#captioning span"), `Captioned ${number(captioned)} of ${number(total)}`);
  Object.assign($("#captioning progress"), { max: total, value: captioned });
  const goesByCaptions = $("#order").value === "worst" || $("#search").value;
  const isStale = goesByCaptions && captioned !== captionedAtListing;
  setText($("#refresh"), hasGaps ? "Refresh, since images have moved" : isStale ? "Refresh to include new captions" : "Refresh");
  $("#nothing").hidden = ids.length > 0;
  $("#missing").hidden = !missing;
  setText($("#missing"), `reviewed.jsonl names ${counted(missing, "image")} that the folder lacks, such as ${first_missing}. No caption was removed.`);
  $("#outside").hidden = !overwritten && !replaced;
  const changes = [
    overwritten && `Another program changed or removed ${counted(overwritten, "caption")} that you saved.`,
    replaced && `Another program changed ${counted(replaced, "image")} that you worked on.`,
  ];
  setText($("#outside span"), changes.filter(Boolean).join(" "));
}
