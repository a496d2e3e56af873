/* Two work-items for each allocation: one for the guard in front, and one for the guard behind. */
kernel void clmux_scan(global uint4 *notes, uint ticket, ulong4 sizes, uint4 words,
                       global uchar *p0, global uchar *p1, global uchar *p2, global uchar *p3)
{
#define PICK(v) (slot == 0 ? v##0 : slot == 1 ? v##1 : slot == 2 ? v##2 : v##3)
    uint side = get_global_id(0), slot = side / 2;
    ulong size = PICK(sizes.s);
    if (size == 0)
        return;
    uint word = PICK(words.s);
    ulong start = side % 2 ? FRONT + size : FRONT - GUARD;
    global uchar *guard = PICK(p) + start;
    uint phase = start % 4, ragged = -start % 16;

#define EXPECTED(at) ((uchar)(word >> (phase + (at)) % 4 * 8))
    uint4 changed = 0;
    for (uint at = 0; at < GUARD / 16; at++)
        changed |= ((global uint4 *)(guard + ragged))[at] ^ word;
    for (uint at = 0; at < ragged; at++)
        changed.x |= guard[at] ^ EXPECTED(at);
    if ((changed.x | changed.y | changed.z | changed.w) == 0)
        return;

    /* The guard is mended, so that no later launch is blamed. */
    uint first = UINT_MAX, end = 0;
    for (uint at = 0; at < ragged + GUARD; at++) {
        if (guard[at] != EXPECTED(at)) {
            first = min(first, at);
            end = at + 1;
            guard[at] = EXPECTED(at);
        }
    }
    uint note = atomic_inc((global uint *)notes);
    if (note < NOTES)
        notes[1 + note] = (uint4)(ticket + slot, side % 2, first, end);
}
