name: vet
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  vet:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      # The repository has coldserve as a submodule, both kernels' packages, and a log.
      - uses: actions/checkout@v4
        with:
          submodules: true
          lfs: true
      - name: Install QEMU and coldserve
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends qemu-system-x86
          # A guest's network needs a user namespace.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          cargo install --locked --path coldserve
      - uses: actions/cache/restore@v4
        with:
          path: coldserve-work/counts
          key: vet-${{ github.run_id }}
          restore-keys: vet-
      - name: Vet
        run: |
          coldserve vet production.deb candidate.deb --log access.log.zst --cache 64GiB \
            --markdown --junit vet.xml >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the old kernel's counts, even after a regression
        if: always()
        uses: actions/cache/save@v4
        with:
          path: coldserve-work/counts
          key: vet-${{ github.run_id }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: vet
          path: |
            vet.xml
            coldserve-run-*
