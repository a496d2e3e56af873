/* A machine with GPUs, for Wine. Linked into a program, it answers OpenCL.dll's look-ups of the system's functions.
 * The drivers that it names are in the current folder. */
#define COBJMACROS
#include <windows.h>

#include <cfgmgr32.h>
#include <dxgi.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 3 };

static const wchar_t *whole(const wchar_t *name) {
    static wchar_t path[1024];
    GetFullPathNameW(name, 1024, path, NULL);
    return path;
}

/* The graphics kernel. The first adapter has no OpenCL, and the last has a list of strings. */

typedef struct {
    UINT handle;
    LUID identifier;
    ULONG sources;
    BOOL precise;
} Adapter;

typedef struct {
    ULONG count;
    Adapter *list;
} Adapters;

typedef struct {
    UINT key, flags;
    WCHAR name[MAX_PATH];
    ULONG type, physical, size, status;
    UINT64 answer;
} Question;

typedef struct {
    UINT handle, type;
    Question *question;
    UINT size;
} Request;

static LONG WINAPI enum_adapters(Adapters *all) {
    for (UINT i = 0; all->list && i < COUNT; i++)
        all->list[i] = (Adapter){.handle = i, .identifier = {i, 5}, .sources = 1, .precise = FALSE};
    all->count = COUNT;
    return 0;
}

static LONG WINAPI query_adapter(const Request *request) {
    const wchar_t *const names[COUNT] = {NULL, L"integrated.dll", L"discrete.dll"};
    const ULONG types[COUNT] = {REG_NONE, REG_SZ, REG_MULTI_SZ};
    Question *question = request->question;
    if (request->type != 48 || question->key != 1 || question->flags != 1 || question->physical != 0 ||
        question->type != types[request->handle] || wcscmp(question->name, L"OpenCLDriverName") != 0)
        return (LONG)STATUS_INVALID_PARAMETER;
    const wchar_t *path = whole(names[request->handle]);
    question->size = 2 * (wcslen(path) + 1);
    question->status = request->size < sizeof *question + question->size;
    if (question->status == 0)
        memcpy(&question->answer, path, question->size);
    return 0;
}

static LONG WINAPI succeed(const void *unused) { return unused == NULL; }

/* DXGI, which prefers the last adapter. */

static IDXGIAdapter adapters[COUNT];

static HRESULT WINAPI describe(const IDXGIAdapter *adapter, DXGI_ADAPTER_DESC *description) {
    description->AdapterLuid = (LUID){COUNT - 1 - (adapter - adapters), 5};
    return S_OK;
}

static HRESULT WINAPI enumerate(const IDXGIFactory *factory, UINT index, IDXGIAdapter **adapter) {
    static IDXGIAdapterVtbl methods = {.Release = (void *)succeed, .GetDesc = (void *)describe};
    if (!factory || index >= COUNT)
        return DXGI_ERROR_NOT_FOUND;
    adapters[index].lpVtbl = &methods;
    *adapter = &adapters[index];
    return S_OK;
}

static HRESULT WINAPI create_factory(const IID *wanted, void **object) {
    static IDXGIFactoryVtbl methods = {.Release = (void *)succeed, .EnumAdapters = (void *)enumerate};
    static IDXGIFactory factory = {&methods};
    *object = &factory;
    return IsEqualGUID(wanted, &IID_IDXGIFactory) ? S_OK : E_NOINTERFACE;
}

/* The device tree: three displays, of which the second has two children and the third waits for a restart. */

enum { NAMED = 1, PARENT, WAITING, MONITOR, COMPONENT };

static CONFIGRET WINAPI list_devices(const wchar_t *filter, wchar_t *list, ULONG room, ULONG flags) {
    const wchar_t names[] = L"1\0" L"2\0" L"3\0";
    if (_wcsicmp(filter, L"{4D36E968-E325-11CE-BFC1-08002BE10318}") != 0 || flags != 0x300 || room < 7)
        return CR_FAILURE;
    memcpy(list, names, sizeof names);
    return CR_SUCCESS;
}

static CONFIGRET WINAPI locate(DEVINST *node, const wchar_t *name, ULONG flags) {
    *node = _wtoi(name);
    return flags;
}

static CONFIGRET WINAPI child(DEVINST *next, DEVINST node, ULONG flags) {
    *next = MONITOR;
    return node == PARENT ? flags : CR_NO_SUCH_DEVNODE;
}

static CONFIGRET WINAPI sibling(DEVINST *next, DEVINST node, ULONG flags) {
    *next = COMPONENT;
    return node == MONITOR ? flags : CR_NO_SUCH_DEVNODE;
}

static CONFIGRET WINAPI status(ULONG *bits, ULONG *problem, DEVINST node, ULONG flags) {
    *bits = node == WAITING ? DN_HAS_PROBLEM : DN_STARTED;
    *problem = CM_PROB_NEED_RESTART;
    return flags;
}

static CONFIGRET WINAPI property(DEVINST node, ULONG name, const ULONG *type, wchar_t *value, const ULONG *size, ULONG flags) {
    if (name != CM_DRP_CLASSGUID || type || *size < 78)
        return CR_FAILURE;
    wcscpy(value, node == COMPONENT ? L"{5C4C3332-344D-483C-8739-259E934C9CC8}" : L"{4d36e96e-e325-11ce-bfc1-08002be10318}");
    return flags;
}

static CONFIGRET WINAPI open_key(DEVINST node, REGSAM access, ULONG profile, ULONG how, HKEY *key, ULONG which) {
    const wchar_t *const names[] = {[NAMED] = L"integrated.dll", [WAITING] = L"waiting.dll", [MONITOR] = L"monitor.dll",
                                    [COMPONENT] = L"component.dll"};
    char path[64];
    snprintf(path, sizeof path, "clmux-fake-%lu-%lu", GetCurrentProcessId(), node);
    RegCreateKeyExA(HKEY_CURRENT_USER, path, 0, NULL, REG_OPTION_VOLATILE, access | KEY_SET_VALUE, NULL, key, NULL);
    if (names[node]) {
        const wchar_t *library = whole(names[node]);
        RegSetValueExW(*key, L"OpenCLDriverName", 0, REG_SZ, (const BYTE *)library, 2 * (wcslen(library) + 1));
    }
    return profile == 0 && how == RegDisposition_OpenExisting && which == CM_REGISTRY_SOFTWARE ? CR_SUCCESS : CR_FAILURE;
}

/* The package with OpenCLOn12.dll. */

static LONG WINAPI packages(const wchar_t *family, UINT32 *count, wchar_t **names, const UINT32 *room, wchar_t *texts) {
    *count = *room > 7 && wcscmp(family, L"Microsoft.D3DMappingLayers_8wekyb3d8bbwe") == 0;
    names[0] = wcscpy(texts, L"package");
    return ERROR_SUCCESS;
}

static LONG WINAPI package_path(const wchar_t *name, const UINT32 *room, wchar_t *path) {
    wcsncpy(path, whole(name), *room);
    return ERROR_SUCCESS;
}

static FARPROC WINAPI look_up(HMODULE library, const char *name) {
    static const struct {
        const char *name;
        void *function;
    } fakes[] = {
        {"D3DKMTEnumAdapters2", enum_adapters},
        {"D3DKMTQueryAdapterInfo", query_adapter},
        {"D3DKMTCloseAdapter", succeed},
        {"CreateDXGIFactory", create_factory},
        {"CM_Get_Device_ID_ListW", list_devices},
        {"CM_Locate_DevNodeW", locate},
        {"CM_Get_Child", child},
        {"CM_Get_Sibling", sibling},
        {"CM_Get_DevNode_Status", status},
        {"CM_Get_DevNode_Registry_PropertyW", property},
        {"CM_Open_DevNode_Key", open_key},
        {"GetPackagesByPackageFamily", packages},
        {"GetPackagePathByFullName", package_path},
    };
    for (size_t i = 0; i < sizeof fakes / sizeof *fakes; i++)
        if (strcmp(name, fakes[i].name) == 0)
            return fakes[i].function;
    return GetProcAddress(library, name);
}

/* Puts look_up into the loader's table of imports. */
__attribute__((constructor)) static void install(void) {
    char *base = (char *)GetModuleHandleA("OpenCL.dll");
    const IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    const IMAGE_IMPORT_DESCRIPTOR *library = (void *)(base + headers->OptionalHeader.DataDirectory[1].VirtualAddress);
    const void *real = GetProcAddress(GetModuleHandleA("kernel32.dll"), "GetProcAddress");
    for (; library->Name; library++) {
        for (void **slot = (void *)(base + library->FirstThunk); *slot; slot++) {
            DWORD before;
            if (*slot == real && VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &before))
                *slot = look_up;
        }
    }
}
