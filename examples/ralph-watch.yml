# `ralph watch` as an hourly job of GitHub Actions. Save this in .github/workflows/.
on:
  schedule:
    - cron: "17 * * * *"
concurrency: ralph-watch
jobs:
  watch:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: ./scripts/install-tools  # Yours: it installs Ralph, the agent, bubblewrap and the project's tools.
      - run: git config --global user.name Ralph && git config --global user.email ralph@example.com
      - run: ralph watch --once --sandbox --max-cost 5 --max-daily-cost 40
        env:
          GH_TOKEN: ${{ secrets.RALPH_TOKEN }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
