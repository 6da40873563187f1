import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Timestamp;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.ql.exec.vector.*;
import org.apache.orc.*;
import org.apache.spark.sql.*;
import org.apache.spark.sql.streaming.Trigger;

/** LakeTables FOLDER: Hudi tables and a streaming sink, each with the users that Spark reads from it, and ORC files. */
public class LakeTables {
  static SparkSession spark;
  static String folder;

  public static void main(String[] args) throws Exception {
    folder = args[0];
    spark = SparkSession.builder().master("local[1]").config("spark.ui.enabled", false)
        .config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
        .config("spark.sql.shuffle.partitions", 1).config("spark.sql.streaming.fileSink.log.compactInterval", 2)
        .getOrCreate();

    // The first commits are archived by the end, and their files in dt=1 and dt=4 are still there.
    hudi("hudi", "COPY_ON_WRITE", "upsert", "a1", "b2", "c2", "d3", "x4");
    hudi("hudi", "COPY_ON_WRITE", "insert_overwrite", "y4");
    hudi("hudi", "COPY_ON_WRITE", "delete", "b2");
    for (String row : List.of("e2", "f2", "c2", "g2")) hudi("hudi", "COPY_ON_WRITE", "upsert", row);
    hudi("hudi", "COPY_ON_WRITE", "insert_overwrite", "h3");
    expect("hudi", "hudi");

    hudi("hudi-logs", "MERGE_ON_READ", "upsert", "a1", "b2", "c2");
    hudi("hudi-logs", "MERGE_ON_READ", "delete", "b2");
    expect("hudi-logs", "hudi");

    Path source = Files.createTempDirectory("source");
    for (String row : List.of("a1", "b2", "c2")) rows(row).write().mode("append").parquet(source.toString());
    spark.readStream().schema(rows("a1").schema()).option("maxFilesPerTrigger", 1).parquet(source.toString())
        .writeStream().format("json").partitionBy("dt").trigger(Trigger.AvailableNow())
        .option("checkpointLocation", Files.createTempDirectory("state").toString())
        .start(folder + "/sink").awaitTermination();
    rows("z2").write().mode("append").partitionBy("dt").json(folder + "/sink");
    expect("sink", "json");
    spark.stop();

    for (String zone : List.of("GMT+08:00", "GMT-03:30", "CTT", "PRC", "PST")) orc(zone);
  }

  /** Each row is a user's letter and a partition's digit. */
  static Dataset<Row> rows(String... rows) {
    return spark.createDataset(List.of(rows), Encoders.STRING())
        .selectExpr("left(value, 1) AS user", "'跑男.mp4' AS text", "right(value, 1) AS dt").coalesce(1);
  }

  static void hudi(String name, String type, String operation, String... rows) {
    Map<String, String> options = new HashMap<>(Map.of(
        "table.name", "t", "datasource.write.table.type", type, "datasource.write.operation", operation,
        "datasource.write.recordkey.field", "user", "datasource.write.precombine.field", "text",
        "datasource.write.partitionpath.field", "dt", "datasource.write.hive_style_partitioning", "true"));
    // The timeline server would listen on every interface, and a Bloom filter of the usual size takes 400 kB.
    options.putAll(Map.of("embed.timeline.server", "false", "index.bloom.num_entries", "10",
        "cleaner.commits.retained", "2", "keep.min.commits", "3", "keep.max.commits", "4",
        "commits.archival.batch", "1", "metadata.enable", "false"));
    DataFrameWriter<Row> writer = rows(rows).write().format("hudi").mode("append");
    options.forEach((key, value) -> writer.option("hoodie." + key, value));
    writer.save(folder + "/" + name);
  }

  static void expect(String name, String format) throws Exception {
    Dataset<Row> users = spark.read().format(format).load(folder + "/" + name).select("user").sort("user");
    Files.write(Path.of(folder, name + ".users"), users.as(Encoders.STRING()).collectAsList());
  }

  static void orc(String zone) throws Exception {
    TimeZone.setDefault(TimeZone.getTimeZone(zone));
    TypeDescription schema = TypeDescription.fromString("struct<text:string,time:timestamp>");
    var path = new org.apache.hadoop.fs.Path(folder, "zones/" + zone.replaceAll("\\W", "_") + ".orc");
    try (Writer writer = OrcFile.createWriter(path, OrcFile.writerOptions(new Configuration()).setSchema(schema))) {
      VectorizedRowBatch batch = schema.createRowBatch();
      batch.size = 1;
      ((BytesColumnVector) batch.cols[0]).setVal(0, zone.getBytes(StandardCharsets.UTF_8));
      ((TimestampColumnVector) batch.cols[1]).set(0, Timestamp.valueOf("2026-10-01 08:00:00"));
      writer.addRowBatch(batch);
    }
  }
}
