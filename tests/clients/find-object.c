/* glibc's _dl_find_object for musl, as far as GCC's unwinder needs it: where an address's unwinding tables are. */
#define _GNU_SOURCE
#include <link.h>
#include <stddef.h>

struct search {
    size_t address;
    size_t tables;
};

static int visit(struct dl_phdr_info *image, size_t size, void *data) {
    struct search *search = data;
    int holds = 0;
    (void)size;
    search->tables = 0;
    for (int i = 0; i < image->dlpi_phnum; i++) {
        size_t start = image->dlpi_addr + image->dlpi_phdr[i].p_vaddr;
        if (image->dlpi_phdr[i].p_type == PT_GNU_EH_FRAME)
            search->tables = start;
        holds |= image->dlpi_phdr[i].p_type == PT_LOAD && search->address - start < image->dlpi_phdr[i].p_memsz;
    }
    return holds;
}

__attribute__((visibility("hidden"))) int _dl_find_object(void *address, size_t *found) {
    struct search search = {(size_t)address, 0};
    if (!dl_iterate_phdr(visit, &search))
        return -1;
    found[4] = search.tables;
    return 0;
}
